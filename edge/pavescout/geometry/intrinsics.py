"""A pinhole camera model with Brown distortion, in the convention of OpenCV and DJI."""

from functools import lru_cache

import msgspec
import numpy as np

from pavescout.arrays import Points

Distortion = tuple[float, float, float, float, float]
"""k1, k2, p1, p2, k3."""

NO_DISTORTION: Distortion = (0.0, 0.0, 0.0, 0.0, 0.0)


class CameraIntrinsics(msgspec.Struct, frozen=True):
    """Focal lengths and the principal point are in pixels."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: Distortion = NO_DISTORTION

    @classmethod
    def from_focal_length(
        cls, width: int, height: int, focal_px: float, distortion: Distortion = NO_DISTORTION
    ) -> "CameraIntrinsics":
        return cls(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, distortion)

    @classmethod
    def from_field_of_view(cls, width: int, height: int, horizontal_fov_deg: float) -> "CameraIntrinsics":
        return cls.from_focal_length(width, height, float(width / 2 / np.tan(np.radians(horizontal_fov_deg / 2))))

    @property
    def half_diagonal_deg(self) -> float:
        return float(np.degrees(np.arctan(np.hypot(self.width, self.height) / 2 / self.fx)))

    def fit_to_size(self, width: int, height: int) -> "CameraIntrinsics":
        """Return the intrinsics of the image after resizing and centre-cropping to `width` x `height`."""
        scale = max(width / self.width, height / self.height)
        cx = (self.cx - (self.width - 1) / 2) * scale + (width - 1) / 2
        cy = (self.cy - (self.height - 1) / 2) * scale + (height - 1) / 2
        return CameraIntrinsics(width, height, self.fx * scale, self.fy * scale, cx, cy, self.distortion)

    def to_rotation_invariant(self, width: int, height: int) -> "CameraIntrinsics":
        """Return intrinsics for `width` x `height` with only the terms that are invariant to image rotation."""
        k1, k2, _, _, k3 = self.distortion
        size = (height, width) if (width > height) != (self.width > self.height) else (width, height)
        fitted = self.fit_to_size(*size)
        return CameraIntrinsics.from_focal_length(width, height, (fitted.fx + fitted.fy) / 2, (k1, k2, 0.0, 0.0, k3))

    def to_pixels(self, rays: Points) -> Points:
        """Project `rays`, given as (x/z, y/z), to pixel coordinates."""
        return np.asarray(self._apply_distortion(rays) * (self.fx, self.fy) + (self.cx, self.cy))

    def to_rays(self, pixels: Points) -> Points:
        target = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        rays = np.array(target)
        for _ in range(50):
            residual = target - self._apply_distortion(rays)
            if not np.any(np.abs(residual) > 1e-8):
                break
            rays += residual
        return rays

    def _apply_distortion(self, rays: Points) -> Points:
        if self.distortion == NO_DISTORTION:
            return rays
        k1, k2, p1, p2, k3 = self.distortion
        x, y = rays.T
        r2 = np.minimum(x * x + y * y, _compute_valid_radius(k1, k2, k3) ** 2)
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        distorted_x = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        distorted_y = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        return np.column_stack([distorted_x, distorted_y])


@lru_cache(maxsize=64)
def _compute_valid_radius(k1: float, k2: float, k3: float) -> float:
    """Return the radius beyond which the distortion polynomial diverges or folds distant points into the image."""
    r2 = np.linspace(0, 2, 201) ** 2
    slope = 1 + r2 * (3 * k1 + r2 * (5 * k2 + r2 * 7 * k3))
    return float(np.sqrt(r2[np.cumprod((slope > 0.2) & (slope < 1.8), dtype=bool)][-1]))
