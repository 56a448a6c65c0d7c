"""Export as C99 for microcontrollers: quantization, static memory planning and code generation."""
