// Panning and zooming the canvas.

class Viewport {
  static MARGIN = 30;
  /** Below this scale the labels cannot be read. */
  static READABLE = 0.6;
  /** A press that moves less, in pixels, is a click. */
  static SLOP = 4;

  constructor(canvas, content, onMove) {
    Object.assign(this, { canvas, content, onMove, x: 0, y: 0, scale: 1, pointers: new Map() });
    canvas.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      this.pointers.set(event.pointerId, event);
      this.dragged = false;
    });
    addEventListener("pointermove", (event) => this.#movePointer(event));
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, (event) => this.pointers.delete(event.pointerId));
    }
    // The click that ends a drag selects nothing.
    canvas.addEventListener("click", (event) => this.dragged && event.stopImmediatePropagation(), true);
  }

  get #size() {
    return this.canvas.getBoundingClientRect();
  }

  #moveTo(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.content.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.onMove(this);
  }

  /** Shows all of a figure, or as much from its top as the least scale allows. */
  fit(figure, least = 0.005) {
    const { width, height } = this.#size, margin = Viewport.MARGIN;
    const across = (width - 2 * margin) / figure.width, down = (height - 2 * margin) / figure.height;
    // What has to be scrolled anyway may as well be large.
    const scale = clamp(down < least ? Math.min(across, 0.9) : Math.min(across, down), least, 1.15);
    const spare = width - figure.width * scale;
    const x = spare >= 0 ? spare / 2 : clamp(width / 2 - figure.divide * scale, spare - margin, margin);
    this.#moveTo(x, Math.max((height - figure.height * scale) / 2, margin + 4), scale);
  }

  /** Brings the box with this corner into view, at a readable size. */
  reveal([left, top]) {
    const { width, height } = this.#size, [x, y] = [left + BOX_WIDTH / 2, top + BOX_HEIGHT / 2];
    const scale = Math.max(this.scale, Viewport.READABLE);
    const shift = (offset, at, half, extent) => {
      const isInView = scale === this.scale && Math.abs(offset + at * scale - extent / 2) < extent / 2 - half * scale;
      return isInView ? offset : extent / 2 - at * scale;
    };
    this.#moveTo(shift(this.x, x, BOX_WIDTH / 2, width), shift(this.y, y, BOX_HEIGHT, height), scale);
  }

  /** Zooms about a point of the window, by default the canvas's middle. */
  zoom(factor, about) {
    const { left, top, width, height } = this.#size;
    const [x, y] = about ? [about.clientX - left, about.clientY - top] : [width / 2, height / 2];
    const scale = clamp(this.scale * factor, 0.005, 4), ratio = scale / this.scale;
    this.#moveTo(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  pan(right, down) {
    this.#moveTo(this.x + right, this.y + down);
  }

  #turnWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    // A pinch on a touchpad arrives as the wheel with Ctrl.
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-clamp(event.deltaY * unit, -30, 30) / 120), event);
    else this.pan(-event.deltaX * unit, -event.deltaY * unit);
  }

  #movePointer(event) {
    const last = this.pointers.get(event.pointerId);
    if (!last) return;
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (!this.dragged && distance(event, last) < Viewport.SLOP) return;
    this.dragged = true;
    const other = [...this.pointers.values()].find((pointer) => pointer.pointerId !== event.pointerId);
    if (other) this.zoom(distance(event, other) / Math.max(distance(last, other), 1), other);
    else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
    this.pointers.set(event.pointerId, event);
  }
}
