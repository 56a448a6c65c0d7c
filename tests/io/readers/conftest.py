"""Writers of sensors' recordings. Each follows its format word by word, independently of the reader."""

import json
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest


def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path)


@pytest.fixture
def write_infineon():
    def write_recording(directory, beat_bin=11, channel_count=3, **settings):
        """Return frames × antennas × chirps × samples."""
        config = {"start_frequency_Hz": 58e9, "end_frequency_Hz": 63e9, "mimo_mode": "off"}
        config |= {"num_chirps_per_frame": 4, "num_samples_per_chirp": 32, "if_gain_dB": 23}
        config |= {"rx_antennas": [1, 2, 3], "tx_antennas": [1], "tx_power_level": 31}
        config |= {"chirp_repetition_time_s": 6e-4, "frame_repetition_time_s": 0.08} | settings
        sensor_directory = Path(directory, "RadarIfxAvian_00")
        write_file(
            sensor_directory / "config.json", json.dumps({"device_config": {"fmcw_single_shape": config}})
        )
        write_file(sensor_directory / "meta.json", '{"adc_resolution": 12}')
        write_file(sensor_directory / "radar_timestamp.csv", "1.0\n1.1\n")
        write_file(Path(directory, "meta.json"), '{"ifxdaq_version": "1.0.0"}')
        noise = np.random.default_rng(beat_bin).normal(0, 3, (6, channel_count, 4, 32))
        frames = (2000 + 300 * np.cos(2 * np.pi * beat_bin * np.arange(32) / 32) + noise).astype("u2")
        np.save(sensor_directory / "radar.npy", frames)
        return frames

    return write_recording


@pytest.fixture
def write_ti_config():
    def write_config(
        path, transmitters=(1, 4), receivers=15, is_complex=1, swap=1, interleave=0, lanes=3, frames=6, bits=2
    ):
        """Write a configuration of 4 loops and 32 samples, in the format that the suffix names."""
        chirps, last = list(enumerate(transmitters)), len(transmitters) - 1
        if str(path).endswith(".cfg"):
            lines = [
                "% profileCfg 0 1 2",
                "sensorStop",
                f"channelCfg {receivers} 7 0",
                f"adcCfg {bits} {is_complex}",
            ]
            lines += [f"adcbufCfg {'' if interleave else '-1'} {1 - is_complex} {swap} {1 - interleave} 1"]
            lines += ["profileCfg 0 77 40 5 60 0 0 50 1 32 5000 0 0 30"]
            lines += [f"chirpCfg {n} {n} 0 0 0 0 0 {mask}" for n, mask in chirps]
            return write_file(
                path, "\r\n".join([*lines, f"frameCfg 0 {last} 4 {frames} 50 1 0", "sensorStart"])
            )
        profile = {"profileId": 0, "startFreqConst_GHz": 77.0, "idleTimeConst_usec": 40.0}
        profile |= {"adcStartTimeConst_usec": 5.0, "rampEndTime_usec": 60.0, "txOutPowerBackoffCode": "0x0"}
        profile |= {"freqSlopeConst_MHz_usec": 50.0, "numAdcSamples": 32, "digOutSampleRate": 5000.0}
        frame = {"chirpStartIdx": 0, "chirpEndIdx": last, "numLoops": 4, "numFrames": frames}
        radio = {
            "rlChanCfg_t": {"rxChannelEn": hex(receivers)},
            "rlAdcOutCfg_t": {"fmt": {"b2AdcBits": bits, "b2AdcOutFmt": is_complex}},
            "rlProfiles": [{"rlProfileCfg_t": profile | {"rxGain_dB": "0x1E"}}],
            "rlChirps": [
                {
                    "rlChirpCfg_t": {
                        "chirpStartIdx": n,
                        "chirpEndIdx": n,
                        "profileId": 0,
                        "txEnable": hex(mask),
                    }
                }
                for n, mask in chirps
            ],
            "rlFrameCfg_t": frame | {"framePeriodicity_msec": 50.0},
        }
        capture = {
            "rlDevDataFmtCfg_t": {"iqSwapSel": swap, "chInterleave": 1 - interleave},
            "rlDevLaneEnable_t": {"laneEn": hex(lanes)},
        }
        return write_file(
            path, json.dumps({"mmWaveDevices": [{"rfConfig": radio, "rawDataCaptureConfig": capture}]})
        )

    return write_config


@pytest.fixture
def write_capture():
    def write_words(path, beat_bin=5, shape=(6, 4, 2, 4), is_complex=1, swap=1, lanes=None, doppler_bin=0):
        """Return frames × loops × transmitters × receivers × samples. `lanes` selects four lanes."""
        rng = np.random.default_rng(beat_bin)
        cycles = beat_bin * np.arange(32) / 32 + rng.random((*shape[2:], 1))
        cycles = cycles + doppler_bin * np.arange(shape[1])[:, None, None, None] / shape[1]
        values = np.round(900 * np.exp(2j * np.pi * cycles) + rng.normal(0, 5, (*shape, 32, 2)) @ [1, 1j])
        words = []
        for chirp in values.reshape(-1, shape[3], 32):
            groups = chirp.reshape(-1, 2)
            if lanes:
                groups = np.zeros((32, 4), complex)
                groups[:, lanes] = chirp.T
            for group in groups:
                parts = [group.imag, group.real] if swap else [group.real, group.imag]
                words += parts if is_complex else [group.real]
        write_file(path, np.concatenate(words).astype("<i2").tobytes())
        return values if is_complex else values.real

    return write_words


@pytest.fixture
def write_demo_stream():
    def write_packets(
        path, peak_bin=5, version=0x03060000, platform=0xA6843, factor=1, subframes=1, tlv_type=2
    ):
        """Return the linear profiles of 6 packets, each of 128 bytes."""
        levels = np.random.default_rng(peak_bin).integers(2500, 2900, (6, 32))
        levels[:, peak_bin] = 5000
        packets = []
        for number, profile in enumerate(levels):
            header = struct.pack("<7I", version, 128, platform, number, 0, 0, 2)
            header += b"" if platform == 0xA1443 else struct.pack("<I", number % subframes)
            items = struct.pack("<2If2I32H", 1, 4, 0.5, tlv_type, 64, *(factor * profile))
            packets.append((bytes([2, 1, 4, 3, 6, 5, 8, 7]) + header + items).ljust(128, b"\0"))
        write_file(path, b"".join(packets))
        return 2 ** (levels / 512)

    return write_packets


@pytest.fixture
def write_xethru():
    def write_frames(path, peak_bin=5, is_baseband=True):
        """Return 6 complex profiles of 16 bins."""
        parts = np.random.default_rng(peak_bin).normal(0, 1e-4, (6, 2, 16)).astype("<f4")
        parts[:, 0, peak_bin] = 0.01
        headers = [
            struct.pack("<2I4f", n, 16, 0.0514, 2.916e9, 7.29e9, 0.3)
            if is_baseband
            else struct.pack("<3I", 0, n, 32)
            for n in range(200, 206)
        ]
        write_file(
            path, b"".join(header + part.tobytes() for header, part in zip(headers, parts, strict=True))
        )
        return parts[:, 0] + 1j * parts[:, 1]

    return write_frames


@pytest.fixture
def write_radargram():
    def write_traces(path, peak_sample=20, bits=16, windows=(32,), offset_field=1024):
        """Return 6 traces × channels × 64 signed samples, 0.5 ns apart, in the format of the suffix."""
        path, time = Path(path), np.arange(64) - peak_sample
        noise = np.random.default_rng(peak_sample).normal(0, 2, (6, len(windows), 64))
        traces = np.round(100 * np.exp(-((time / 4) ** 2)) * np.cos(time) + noise).astype(int)
        if path.suffix == ".DZT":
            traces[..., :2] = 0
            stored = traces + (2 ** (bits - 1) if bits < 32 else 0)
            stored[..., 0], stored[..., 1] = np.arange(6)[:, None], 200
            headers = b"".join(
                struct.pack(
                    "<5H5f22xH44x14s",
                    255,
                    offset_field,
                    64,
                    bits,
                    0,
                    50,
                    0,
                    0,
                    0,
                    ns,
                    len(windows),
                    b"400MHz",
                ).ljust(1024, b"\0")
                for ns in windows
            ).ljust(1024 * (offset_field % 1024), b"\0")
            write_file(path, headers + stored.astype({8: "u1", 16: "<u2", 32: "<i4"}[bits]).tobytes())
        elif path.suffix == ".DT1":
            header = struct.pack("<7f100x", 1, 0, 64, 0, 0, bits // 8, 400)
            write_file(
                path, b"".join(header + t.astype("<i2" if bits == 16 else "<f4").tobytes() for t in traces)
            )
            lines = [
                "1234",
                "NUMBER OF TRACES   = 6 ",
                "NUMBER OF PTS/TRC  = 64",
                "TOTAL TIME WINDOW  = 32.000",
            ]
            write_file(path.with_suffix(".HD"), "\r\r\n".join([*lines, "NOMINAL FREQUENCY  = 100.00"]))
        else:
            write_file(path, traces.astype("<i4" if path.suffix == ".rd7" else "<i2").tobytes())
            lines = ["SAMPLES:64", "FREQUENCY:2000.0", "TIME FLAG:1", "TIME INTERVAL: 0.02", "TIMEWINDOW:64"]
            write_file(path.with_suffix(".rad"), "\n".join([*lines, "ANTENNAS:500 MHz", "LAST TRACE:6"]))
        return traces

    return write_traces


@pytest.fixture
def write_a111():
    def write_recording(path, mode, data, **settings):
        session = {"range_start_m": 0.2, "range_length_m": 0.4, "step_length_m": 0.01, "sweep_rate": 1000}
        config = {"sensor": list(range(1, data.shape[1] + 1)), "gain": 0.5, "update_rate": 40} | settings
        arrays = {"mode": mode, "data": data, "session_info": json.dumps(session)}
        arrays |= {"sensor_config_dump": json.dumps(config), "data_info": "[]"}
        write_file(path, b"")
        if str(path).endswith(".npz"):
            np.savez_compressed(path, **arrays)
        else:
            with h5py.File(path, "w") as file:
                file.update(arrays)

    return write_recording


@pytest.fixture
def write_acconeer():
    def write_recording(path, *subsweeps, sensor_count=1):
        """Return sensors × 6 frames × 4 sweeps × columns. Antenna masks make it an A212 recording."""
        parts = [
            {"start_point": 80, "step_length": 24, "num_points": 20, "receiver_gain": 16} | s
            for s in subsweeps
        ]
        is_a212 = "tx_antenna_mask" in parts[0]
        column_count = sum(
            part["num_points"]
            * part.get("tx_antenna_mask", 1).bit_count()
            * part.get("rx_antenna_mask", 1).bit_count()
            for part in parts
        )
        real, imag = np.random.default_rng(0).integers(
            -30_000, 30_000, (2, sensor_count, 6, 4, column_count), "i2"
        )
        config = {"subsweeps": parts, "sweep_rate": 1000}
        groups = {"groups": [{str(n + 1): config for n in range(sensor_count)}]}
        with h5py.File(write_file(path, b""), "w") as file:
            session = file.create_group("sessions/session_0")
            session["session_config"] = json.dumps({"sensor_configs": [config]} if is_a212 else groups)
            for n in range(sensor_count):
                entry = session.create_group("group_0" if is_a212 else f"group_0/entry_{n}")
                if not is_a212:
                    entry["metadata"], entry["sensor_id"] = json.dumps({"base_step_length_m": 0.0025}), n + 1
                entry["result/frame"] = np.rec.fromarrays([real[n], imag[n]], names="real,imag")
                entry["result/temperature"], entry["result/tick"] = np.full(6, 27), 20_000 * np.arange(6)
        return real + 1j * imag

    return write_recording
