"""The crack network, and the larger teacher network that labels images for it. All take RGB from 0 to 1."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from pavescout.storage.records.models import SURFACE_CLASSES
from pavescout_models.training.network import (
    DECODER_CHANNELS,
    create_encoder,
    make_conv_block,
    normalise_image,
    upsample_features,
)

TEACHER_ENCODER = "convnext_tiny.in12k_ft_in1k"
CRACK_STRIDE = 2
PAVEMENT_STRIDE = 8
COARSE_FACTOR = 4  # the coarse branch's pixel, in input pixels
COARSE_STRIDE = 4  # its output cell, in its own pixels
INPUT_MULTIPLE_PX = 16 * COARSE_FACTOR
_COARSE_PAVEMENT_WEIGHT = 0.25  # texture, which only the fine pixels show, separates roofs from pavement best


class Pyramid(nn.Module):
    """MobileNetV4 to stride 16, with a narrow top-down decoder. No layer pools over the image, so it can be tiled."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.encoder = create_encoder(pretrained, stage_indices=(1, 2, 3))
        self.lateral = nn.ModuleList(make_conv_block(channels, kernel_size=1) for channels in (32, 64, 96))
        self.merge8 = make_conv_block()
        self.merge4 = make_conv_block()

    def decode_features(self, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the decoder's features at strides 4 and 8."""
        stride4, stride8, stride16 = (layer(x) for layer, x in zip(self.lateral, features, strict=True))
        stride8 = self.merge8(stride8 + upsample_features(stride16))
        return self.merge4(stride4 + upsample_features(stride8)), stride8


class CoarseBranch(Pyramid):
    """Returns the logits of `SURFACE_CLASSES` for a reduced image, in which it sees several metres around each cell."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__(pretrained)
        self.context = nn.Sequential(make_conv_block(96, 64), make_conv_block(64, 96, dilation=2))
        self.surface = nn.Conv2d(DECODER_CHANNELS, len(SURFACE_CLASSES), 1)

    def forward(self, image: Tensor) -> Tensor:
        *features, deepest = self.encoder(normalise_image(image))
        stride4, stride8 = self.decode_features([*features, deepest + self.context(deepest)])
        logits: Tensor = self.surface(stride4 + upsample_features(stride8))
        return logits


class CrackSegmenter(Pyramid):
    """Returns the logits of crooked, sealed and straight lines at `CRACK_STRIDE`, and of pavement.

    `coarse` is trained separately, and `CrackProbabilityModel` runs it. With neither that branch nor the output for
    straight lines, this is the architecture of version 0.1.
    """

    def __init__(self, pretrained: bool, has_coarse_branch: bool = True, has_joint_output: bool = True) -> None:
        super().__init__(pretrained)
        line_channels = 3 if has_joint_output else 2
        self.cracks = nn.Sequential(nn.Conv2d(DECODER_CHANNELS, line_channels * 4, 3, padding=1), nn.PixelShuffle(2))
        self.pavement = nn.Conv2d(DECODER_CHANNELS, 1, 1)
        self.coarse = CoarseBranch(pretrained) if has_coarse_branch else None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        stride4, stride8 = self.decode_features(self.encoder(normalise_image(image)))
        return self.cracks(stride4), self.pavement(stride8)


class TeacherSegmenter(nn.Module):
    """ConvNeXt-Tiny with a feature pyramid, and a shallow branch for the detail that its stem discards."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.encoder = timm.create_model(TEACHER_ENCODER, pretrained=pretrained, features_only=True, drop_path_rate=0.1)
        self.lateral = nn.ModuleList(make_conv_block(channels, 96, kernel_size=1) for channels in (96, 192, 384, 768))
        self.merge = nn.ModuleList(make_conv_block(96, 96) for _ in range(3))
        self.detail = nn.Sequential(make_conv_block(3, stride=2), make_conv_block())
        self.narrow = make_conv_block(96, kernel_size=1)
        self.cracks = nn.Sequential(make_conv_block(), nn.Conv2d(DECODER_CHANNELS, 3, 1))
        self.pavement = nn.Conv2d(96, 1, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        image = normalise_image(image)
        pyramid = [layer(x) for layer, x in zip(self.lateral, self.encoder(image), strict=True)]
        for level in (2, 1, 0):
            pyramid[level] = self.merge[level](pyramid[level] + upsample_features(pyramid[level + 1]))
        return self.cracks(self.detail(image) + upsample_features(self.narrow(pyramid[0]))), self.pavement(pyramid[1])


def compute_line_probabilities(logits: Tensor) -> Tensor:
    """Return open, sealed and, if `logits` has it, the part of their sum that is straight."""
    line, sealed_if_line, *straight = torch.split(logits.sigmoid(), 1, dim=1)
    if straight:
        line = torch.maximum(line, straight[0])
        straight = [torch.sigmoid(logits[:, 2:] - logits[:, :1]) * line]
    sealed = line * sealed_if_line
    return torch.cat([line - sealed, sealed, *straight], dim=1)


class CrackProbabilityModel(nn.Module):
    """The network as exported. It returns the line maps, and those of `SURFACE_CLASSES`."""

    def __init__(self, network: CrackSegmenter) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        lines, pavement = self.network(image)
        if self.network.coarse is None:
            return compute_line_probabilities(lines), pavement.sigmoid()
        coarse = self.network.coarse(functional.avg_pool2d(image, COARSE_FACTOR))
        factor = COARSE_FACTOR * COARSE_STRIDE / PAVEMENT_STRIDE
        coarse = functional.interpolate(coarse, scale_factor=factor, mode="bilinear")
        pavement = torch.sigmoid((1 - _COARSE_PAVEMENT_WEIGHT) * pavement + _COARSE_PAVEMENT_WEIGHT * coarse[:, :1])
        return compute_line_probabilities(lines), torch.cat([pavement, pavement * coarse[:, 1:].sigmoid()], dim=1)
