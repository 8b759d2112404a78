"use strict";

/** A canvas that shows a rectangle of ground. `scale` is in CSS pixels per metre. */
class Viewport {
  constructor(west, north, width, height, scale) {
    const pixelRatio = 2;
    this.canvas = createElement("canvas", { width: width * pixelRatio, height: height * pixelRatio });
    this.context = this.canvas.getContext("2d");
    this.context.scale(pixelRatio, pixelRatio);
    this.context.lineJoin = this.context.lineCap = "round";
    this.scale = scale;
    this.box = [west, north - height / scale, west + width / scale, north];
  }

  static fromCentre([x, y], width, height, scale) {
    return new Viewport(x - width / scale / 2, y + height / scale / 2, width, height, scale);
  }

  toCanvasX = (east) => (east - this.box[0]) * this.scale;
  toCanvasY = (north) => (this.box[3] - north) * this.scale;

  /** Draw the lines, areas or points of `items`, batched into one path per colour. */
  drawItems(items, { width = 0, fill = 0, colour, alpha = 1 }) {
    const { context } = this, paths = {};
    for (const item of filterByBounds(items, this.box, 4 / this.scale)) {
      const path = (paths[colour ?? palette[item.style]] ??= new Path2D());
      const isTiny = (item.box[2] - item.box[0] + item.box[3] - item.box[1]) * this.scale < 4;
      for (const points of item.paths) {
        const step = isTiny ? Math.max(points.length - 2, 2) : 2;
        path.moveTo(this.toCanvasX(points[0]) + 0.01, this.toCanvasY(points[1]));
        for (let i = 0; i < points.length; i += step) path.lineTo(this.toCanvasX(points[i]), this.toCanvasY(points[i + 1]));
      }
    }
    for (const [style, path] of Object.entries(paths)) {
      Object.assign(context, { fillStyle: style, strokeStyle: style, lineWidth: width, globalAlpha: fill });
      if (fill) context.fill(path, "evenodd");
      context.globalAlpha = alpha;
      if (width) context.stroke(path);
    }
    context.globalAlpha = 1;
  }

  /** At each item's representative point, draw the first of `getLabels(item)` that fits inside the item. */
  drawLabels(items, getLabels) {
    const { context } = this;
    Object.assign(context, { font: "600 13px system-ui, sans-serif", textAlign: "center", lineWidth: 3.5 });
    Object.assign(context, { fillStyle: "white", strokeStyle: "#14171b" });
    for (const item of filterByBounds(items, this.box, 100 / this.scale)) {
      const availablePx = Math.sqrt(item.area_m2) * this.scale;
      const text = getLabels(item).find((label) => context.measureText(label).width < 0.8 * availablePx);
      const textArguments = [text ?? "", this.toCanvasX(item.middle[0]), this.toCanvasY(item.middle[1]) + 4];
      context.strokeText(...textArguments);
      context.fillText(...textArguments);
    }
  }
}

function filterByBounds(items, [west, south, east, north], margin) {
  return items.filter(({ box }) =>
    box[2] >= west - margin && box[0] <= east + margin && box[3] >= south - margin && box[1] <= north + margin);
}

/** The mosaic's tile levels, from coarse to fine. A level has either embedded `jpegs` or a `url`. */
class Imagery {
  constructor(levels) {
    this.levels = levels.map((level) => ({ ...level, images: new Map() }));
    // Printing cannot wait for images to load, so every embedded tile is loaded now.
    for (const level of this.levels) for (const cell in level.jpegs) this.getTile(level, cell);
  }

  getTile(level, cell) {
    if (!level.images.has(cell) && (level.url || level.jpegs[cell])) {
      const src = level.url ? level.url + cell : `data:image/jpeg;base64,${level.jpegs[cell]}`;
      const image = createElement("img", { src });
      image.settled = new Promise((resolve) => (image.onload = image.onerror = resolve));
      level.images.set(cell, image);
    }
    return level.images.get(cell);
  }

  /** Paint the imagery, then call `drawOverlay`. Repeat both once when any pending tiles have loaded. */
  paintViewport(viewport, drawOverlay = () => {}, repaintOnLoad = true) {
    const { context, box, scale } = viewport, pendingLoads = [];
    context.fillStyle = "#24282e";
    context.fillRect(0, 0, viewport.canvas.width, viewport.canvas.height);
    this.levels.forEach((level, index) => {
      const sizeM = level.size_m, sizePx = sizeM * scale;
      if (index && sizePx < 64) return;
      for (const cell of this.listCells(level, box)) {
        const image = this.getTile(level, cell), [column, row] = cell.split(",");
        if (image?.naturalWidth) {
          const x = viewport.toCanvasX(column * sizeM), y = viewport.toCanvasY(-row * sizeM);
          context.drawImage(image, x, y, sizePx + 0.5, sizePx + 0.5);
        } else if (image && !image.complete) pendingLoads.push(image.settled);
      }
    });
    drawOverlay(viewport);
    const repaint = () => this.paintViewport(viewport, drawOverlay, false);
    if (repaintOnLoad && pendingLoads.length) Promise.all(pendingLoads).then(repaint);
    return viewport.canvas;
  }

  listCells(level, [west, south, east, north]) {
    const [left, top, right, bottom] = [west, -north, east, -south].map((edge) => Math.floor(edge / level.size_m));
    if ((right - left) * (bottom - top) > 400) return Object.keys(level.jpegs ?? {});
    const cells = [];
    for (let row = top; row <= bottom; row++) {
      for (let column = left; column <= right; column++) cells.push(`${column},${row}`);
    }
    return cells;
  }

  /** Return a canvas centred on `item`, with the item drawn over the imagery if `drawOptions` is given. */
  renderCrop(item, width, height, drawOptions) {
    const { box } = item, isLine = item.length_m != null && item.layer !== "areas";
    const extent = Math.min(Math.max(1.2 * (box[2] - box[0]), 1.2 * (box[3] - box[1]), 1), isLine ? 1.6 : 6);
    const viewport = Viewport.fromCentre(item.middle, width, height, width / extent);
    return this.paintViewport(viewport, () => drawOptions && viewport.drawItems([item], drawOptions));
  }
}
