"""memfit tells PyTorch users the truth about accelerator memory. Its interface is `memfit`, the
command; every module whose name starts with an underscore is private."""

__all__: list[str] = []
