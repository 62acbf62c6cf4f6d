# yaml-language-server: $schema=../../../schemas/case.schema.json
# Scaling by a power of two is exact, so both outputs have one right answer.
op:
  code: "[torch_npu.float8_e4m3fn, torch_npu.float8_e5m2, torch_npu.float4_e2m1fn_x2][targets.index(target)]"
  result: torch_npu.npu_dynamic_mx_quant(x, dst_type=code, block_size=block)
requires: {soc: Ascend950}
dtype: [fp16, bf16, fp32]
matrix:
  format:
    - {target: float8_e4m3fn, largest: 448}
    - {target: float8_e5m2, largest: 57344}
    - {target: fp4_e2m1, largest: 6}
  size:
    - {T: 17, H: 512, block: 32}
    - {T: 5, H: 70, block: 32}  # a short last block, and an odd count of blocks
    - {T: 5, H: 320, block: 64}
where: dtype != fp32 or block == 32
let:
  targets: [float8_e4m3fn, float8_e5m2, fp4_e2m1]
  blocks: ceil_div(H, block)
  pairs: ceil_div(blocks, 2)
inputs:
  x: {shape: [T, H], values: "normal(0, 1) * 2.0 ** (arange(T) % 5 * 3 - 6)[:, None] * (arange(T) != 1)[:, None]"}
golden:
  tiles: pad(x, [0, 2 * pairs * block - H]).view(T, -1, block)
  exponent: (tiles.abs().amax(-1).log2().floor() - floor(log2(largest))).clamp(min=-127)
  y: round_to((tiles / 2 ** exponent[..., None]).clamp(-largest, largest), target).flatten(1)[:, :H]
  scale: (exponent + 127).view(T, pairs, 2)
outputs:
  y:
    dtype: uint8 if target == fp4_e2m1 else target
    actual: decode(got.y, target) if target == fp4_e2m1 else got.y
    judge_as: target
  scale: {dtype: uint8, valid: "arange(2 * pairs).view(pairs, 2) < blocks"}
standard: exact
