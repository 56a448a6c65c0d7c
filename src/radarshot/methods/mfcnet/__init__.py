"""Res-BiLSTM-MFCNet."""
