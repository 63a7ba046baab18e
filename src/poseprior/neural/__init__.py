"""What everything built on PyTorch shares: devices, model files and the training loop.

The modules import torch, so import them inside ``errors.needs_extra``.
"""
