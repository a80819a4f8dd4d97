// One scene on the canvas, and its legend.

class Drawing {
  /** `on.press` and `on.open` are called with a box. */
  constructor(level, scene, colour, on) {
    Object.assign(this, { level, scene, colour, figure: report.figures[scene.figure], boxes: boxesOf(scene) });
    for (const box of this.boxes) box.measures = measure(level, box);
    this.longest = Math.max(0, ...this.boxes.map(({ role, measures }) => (role === "context" ? 0 : measures?.seconds ?? 0)));
    for (const box of this.boxes) box.element = this.#drawBox(box, on);
    this.curves = [...this.#drawCurves("link", this.figure.links), ...this.#drawCurves("edge", this.figure.edges)];

    const { divide, height, links } = this.figure, heirs = new Set(links.map(([, heir]) => heir));
    byId("scene").classList.toggle("crowded", links.length > 15 * heirs.size);
    byId("scene").dataset.colour = colour;
    setChildren(byId("scene"), svg("path", { class: "divide", d: `M${divide} -2000V${height + 2000}` }),
      this.curves.map((curve) => curve.path), this.boxes.map((box) => box.element));
    this.#showLegend();
  }

  #drawCurves(kind, curves) {
    return curves.map(([first, second, d]) => {
      const [from, to] = [this.boxes[first], this.boxes[second]], isUpward = kind === "edge" && from.corner[1] > to.corner[1];
      return { kind, from, to, path: svg("path", { class: isUpward ? "edge upward" : kind, d }) };
    });
  }

  #drawBox(box, on) {
    const { card, role, side, measures, corner } = box, middle = BOX_WIDTH / 2, opens = card.fold !== undefined;
    const isTimed = this.colour === "time" && measures?.seconds > 0;
    const title = card.repeats ? `${keepStart(card.op, 19)} ×${number(card.repeats)}` : keepStart(card.op, 24);
    const caption = isTimed ? timeText(this.level, isNew(card.id) ? 1 : side, measures.seconds) : card.caption ?? card.name;
    const handle = (action) => (event) => {
      event.stopPropagation();
      action(box);
    };
    const attributes = {
      "class": `box ${card.kind} ${role} ${(this.colour === "proof" && VERDICTS[measures?.rank]) || ""}`,
      "style": isTimed ? `--tone: color-mix(in srgb, var(--heat) ${Math.round((100 * measures.seconds) / this.longest)}%, var(--surface))` : undefined,
      "transform": `translate(${corner})`,
      "role": "button",
      "aria-label": `${titleOf(card)} ${caption}, ${role === "context" ? "neighbour" : role}, ${side ? "after" : "before"}`,
      "tabindex": -1,
      "click": handle(on.press),
      "pointerenter": () => this.#light(box),
      "pointerleave": () => this.#light(this.selected),
    };
    const flags = Object.keys(FLAGS).filter((flag) => measures?.[flag] && role !== "context" && (side || flag !== "declined"));
    return svg("g", attributes,
      svg("title", {}, `${titleOf(card)} ${card.name}`),
      card.repeats && svg("path", { class: "pile", d: `M4 0v-4h${BOX_WIDTH}v${BOX_HEIGHT}h-4z` }),
      svg("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, rx: { node: 7, port: BOX_HEIGHT / 2, fold: 2 }[card.kind] }),
      svg("text", { class: title.length > 17 ? "op long" : "op", x: middle, y: 17 }, title),
      svg("text", { class: "name", x: middle, y: 32 }, keepEnd(caption, 24)),
      svg("text", { class: "shape", x: middle + 6, y: BOX_HEIGHT + 11 }, valuesOf(card.outputs)[0]?.brief),
      flags.map((flag, index) => svg("circle", { class: `flag ${flag}`, cx: BOX_WIDTH - 3 - 12 * index, cy: 1, r: 6 })),
      opens && svg("g", { class: "opener", transform: `translate(2 ${BOX_HEIGHT - 3})`, click: handle(on.open) },
        svg("circle", { r: 8 }), svg("path", { d: "M-4 0h8M0-4v8" })));
  }

  /** Explains the colours, and of the marks only those that are in the picture. */
  #showLegend() {
    const entry = (look, words) => html("span", {}, html("i", { class: `swatch ${look}` }), words);
    const has = (selector) => byId("scene").querySelector(selector) !== null;
    const colours = {
      changes: [entry("removed", "removed"), entry("added", "new"), has(".changed") && entry("changed", "changed inside")],
      time: entry("heat", this.longest ? `0 to ${duration(this.longest)}` : "nothing here took time"),
      proof: VERDICTS.slice(1).map((verdict) => entry(verdict, verdict)),
    };
    setChildren(byId("legend"), colours[this.colour], has(".link") && entry("link", "became"), has(".context") && entry("context", "neighbour"),
      Object.entries(FLAGS).map(([flag, words]) => has(`.flag.${flag}`) && entry(flag, words)));
  }

  /** The whole picture, or one side of it. */
  area(side) {
    const boxes = this.boxes.filter((box) => box.side === side), { width, height } = this.figure;
    if (boxes.length === 0) return { left: 0, width, height: height + 14 };
    const lefts = boxes.map(({ corner }) => corner[0]), left = Math.min(...lefts);
    return { left, width: Math.max(...lefts) + BOX_WIDTH - left, height: Math.max(...boxes.map(({ corner }) => corner[1])) + BOX_HEIGHT + 14 };
  }

  /** The box with a key. A fold's own boxes count before its neighbours, and the wanted side before the other. */
  find(key, side) {
    const distance = (box) => 2 * (box.side !== side) + (box.role === "context");
    return this.boxes.filter((box) => box.key === key).sort((a, b) => distance(a) - distance(b))[0];
  }

  /** The one box that Tab stops at. */
  get entrance() {
    return this.selected ?? this.boxes.find((box) => box.role !== "context") ?? this.boxes[0];
  }

  /** The nearest box in a direction. */
  beside(box, [right, down]) {
    const cost = (other) => {
      const [x, y] = [0, 1].map((axis) => other.corner[axis] - box.corner[axis]), along = x * right + y * down;
      const astray = Math.abs(x * down + y * right);
      if (along <= 0 || (down && other.side !== box.side)) return Infinity;
      return down ? 20 * along + astray : along + 4 * astray;
    };
    return this.boxes.filter((other) => cost(other) < Infinity).sort((a, b) => cost(a) - cost(b))[0];
  }

  select(selected) {
    this.selected = selected;
    const { entrance } = this;
    for (const box of this.boxes) {
      box.element.classList.toggle("selected", box === selected);
      box.element.tabIndex = box === entrance ? 0 : -1;
    }
    this.#light(selected);
  }

  markMatches(isMatch) {
    for (const { card, element } of this.boxes) element.classList.toggle("match", isMatch(card));
  }

  /** Brings out a box's curves, what it is linked to, and the same box on the other side. */
  #light(box) {
    const linked = new Set();
    for (const { kind, from, to, path } of this.curves) {
      if (path.classList.toggle("related", from === box || to === box) && kind === "link") linked.add(from).add(to);
    }
    for (const other of this.boxes) other.element.classList.toggle("related", linked.has(other) || other.key === box?.key);
  }
}
