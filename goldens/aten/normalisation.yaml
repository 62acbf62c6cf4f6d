# yaml-language-server: $schema=../../schemas/definition.schema.json
# What a model's norms become on CUDA. These operators have no CPU kernel that could be their golden.
define: >-
  torch.ops.aten.cudnn_batch_norm(input, weight, bias, running_mean, running_var, training, exponential_average_factor,
  epsilon)
source: PyTorch's decomposition
golden:
  channels: input.transpose(0, 1).flatten(1)
  centre: channels.mean(1)
  scale: rsqrt(channels.var(1, correction=0) + epsilon)
  output: F.batch_norm(input, running_mean, running_var, weight, bias, training, exponential_average_factor, epsilon)
outputs:
  output:
  centre: {dtype: weight.dtype, ignore: not training}
  scale: {dtype: weight.dtype, ignore: not training}
  reserve: ignore
---
define: >-
  torch.ops.aten.cudnn_batch_norm_backward(input, grad_output, weight, running_mean, running_var, save_mean, save_var,
  epsilon, reserveSpace)
source: PyTorch's decomposition. What is named save_var is the inverse of the deviation
golden:
  normed: (input.movedim(1, -1) - save_mean) * save_var
  upstream: grad_output.movedim(1, -1)
  grad_weight: (upstream * normed).flatten(0, -2).sum(0)
  grad_bias: upstream.flatten(0, -2).sum(0)
  count: input.numel() // input.shape[1]
  grad_input: ((upstream - grad_bias / count - normed * grad_weight / count) * save_var * weight).movedim(-1, 1)
outputs: {grad_input: {}, grad_weight: {dtype: weight.dtype}, grad_bias: {dtype: weight.dtype}}
---
define: torch.ops.aten._fused_rms_norm_backward(grad_out, input, normalized_shape, rstd, weight, output_mask)
source: PyTorch's decomposition
golden:
  scale: rstd.reshape(-1, 1)
  normed: input.reshape(scale.shape[0], -1) * scale
  upstream: grad_out.reshape(normed.shape)
  weighted: upstream if weight is None else upstream * weight.flatten()
  grad_input: ((weighted - normed * (weighted * normed).mean(-1, True)) * scale).reshape(input.shape)
  grad_weight: (upstream * normed).sum(0).reshape(normalized_shape)
outputs:
  grad_input: {ignore: "not output_mask[0]"}
  grad_weight: {ignore: "not output_mask[1]"}
