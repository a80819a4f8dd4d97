// Panning and zooming the canvas.

class Viewport {
  static MARGIN = 16;
  /** The room for the words Before and After. */
  static TOP = 34;
  /** Below this scale the labels cannot be read. */
  static READABLE = 0.55;
  /** A press that moves less, in pixels, is a click. */
  static SLOP = 4;

  constructor(canvas, content, onMove) {
    Object.assign(this, { canvas, content, onMove, x: 0, y: 0, scale: 1, pointers: new Map() });
    this.extent = this.#size;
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
    Object.assign(this, { x, y, scale, isFitted: false });
    this.content.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.onMove(this);
  }

  get view() {
    return { x: this.x, y: this.y, scale: this.scale, isFitted: this.isFitted };
  }

  set view({ x, y, scale, isFitted }) {
    this.#moveTo(x, y, scale);
    this.isFitted = isFitted;
  }

  /** The scale at which all of an area shows. */
  scaleFor(area) {
    const { width, height } = this.#size, { MARGIN, TOP } = Viewport;
    return Math.min((width - 2 * MARGIN) / area.width, (height - TOP - MARGIN) / area.height);
  }

  /** Shows all of an area, or as much from its top as the least scale allows. */
  fit(area, least = 0.005) {
    const { width, height } = this.#size, scale = clamp(this.scaleFor(area), least, 1.1);
    const top = Math.max((height + Viewport.TOP - Viewport.MARGIN - area.height * scale) / 2, Viewport.TOP);
    this.#moveTo(width / 2 - (area.left + area.width / 2) * scale, top, scale);
    this.isFitted = true;
  }

  /** Keeps what was in the middle there, after the canvas has changed its size. */
  followResize() {
    const [was, is] = [this.extent, this.#size], { isFitted } = this;
    this.extent = is;
    this.view = { x: this.x + (is.width - was.width) / 2, y: this.y + (is.height - was.height) / 2, scale: this.scale, isFitted };
  }

  /** Brings the box with this corner into view, and enlarges it if it is tiny. */
  reveal([left, top]) {
    const { width, height } = this.#size, [x, y] = [left + BOX_WIDTH / 2, top + BOX_HEIGHT / 2];
    const scale = this.scale < Viewport.READABLE * 0.7 ? Viewport.READABLE : this.scale;
    const shift = (offset, at, half, extent) => {
      const isInView = scale === this.scale && Math.abs(offset + at * scale - extent / 2) < extent / 2 - half * scale;
      return isInView ? offset : extent / 2 - at * scale;
    };
    const [newX, newY] = [shift(this.x, x, BOX_WIDTH / 2, width), shift(this.y, y, BOX_HEIGHT / 2, height)];
    if (newX !== this.x || newY !== this.y) this.#moveTo(newX, newY, scale);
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
