define: torch.ops.aten._softmax(self, dim, half_to_float)
covers: not half_to_float
golden:
  e: exp(self - self.amax(dim, True))
  out: e / e.sum(dim, True)
