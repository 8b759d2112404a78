"""The encoder and decoder layers shared by the crack and marking networks."""

import timm
from torch import Tensor, nn
from torch.nn import functional

ENCODER = "mobilenetv4_conv_small.e2400_r224_in1k"
DECODER_CHANNELS = 32


def create_encoder(pretrained: bool, stage_indices: tuple[int, ...]) -> nn.Module:
    """Return MobileNetV4 truncated at stride 16. The features of stage `i` have stride `2 ** (i + 1)`."""
    encoder = timm.create_model(ENCODER, pretrained=pretrained, features_only=True, out_indices=stage_indices)
    # timm would run the stage at stride 32, and discard its result.
    encoder.blocks = nn.Sequential(*list(encoder.get_submodule("blocks").children())[:3])
    return encoder


def make_conv_block(
    in_channels: int = DECODER_CHANNELS,
    channels: int = DECODER_CHANNELS,
    kernel_size: int = 3,
    dilation: int = 1,
    stride: int = 1,
) -> nn.Module:
    padding = kernel_size // 2 * dilation
    convolution = nn.Conv2d(in_channels, channels, kernel_size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU())


def normalise_image(image: Tensor) -> Tensor:
    return (image - 0.45) * 4.4


def upsample_features(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
