"""What a program computes: its instructions run on real buffers, with the chip's rounding."""
