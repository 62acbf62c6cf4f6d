"""Number formats, stored arrays, files and draws. Only `bridge` and `library` import torch."""
