// One scene on the canvas.

class Drawing {
  constructor(level, scene, onSelect) {
    this.figure = report.figures[scene.figure];
    this.cards = scene.boxes.map(([card]) => report.cards[card]);
    const curves = (kind, list) => list.map(([from, to, d]) => ({ kind, from, to, path: svg("path", { class: kind, d }) }));
    this.curves = [...curves("link", this.figure.links), ...curves("edge", this.figure.edges)];
    this.boxes = scene.boxes.map(([, role], box) => this.#drawBox(level, box, role, onSelect));
    const divide = svg("path", { class: "divide", d: `M${this.figure.divide} -2000V${this.figure.height + 2000}` });
    const { links } = this.figure, heirs = new Set(links.map(([, heir]) => heir));
    byId("scene").classList.toggle("crowded", links.length > 15 * heirs.size);
    setChildren(byId("scene"), divide, this.curves.map((curve) => curve.path), this.boxes);
  }

  #drawBox(level, box, role, onSelect) {
    const card = this.cards[box], [x, y] = this.figure.boxes[box], middle = BOX_WIDTH / 2, isNode = card.id !== null;
    const attributes = {
      class: `box ${isNode ? "node" : "port"} ${role}`,
      transform: `translate(${x} ${y})`,
      role: "button",
      tabindex: 0,
      click: (event) => {
        event.stopPropagation();
        onSelect(box);
      },
      keydown: (event) => event.key === "Enter" && onSelect(box),
      pointerenter: () => this.#light(box),
      pointerleave: () => this.#light(this.selected),
    };
    return svg("g", attributes,
      svg("title", {}, card.name),
      svg("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, rx: isNode ? 7 : BOX_HEIGHT / 2 }),
      svg("text", { class: "op", x: middle, y: 17 }, keepStart(card.op, 23)),
      svg("text", { class: "name", x: middle, y: 32 }, keepEnd(card.name, 27)),
      svg("text", { class: "shape", x: middle + 6, y: BOX_HEIGHT + 11 }, valuesOf(card.outputs)[0]?.brief),
      historyOf(level, card).declines && svg("circle", { class: "flag", cx: BOX_WIDTH - 3, cy: 3, r: 6 }));
  }

  select(box) {
    this.selected = box;
    this.boxes.forEach((element, index) => element.classList.toggle("selected", index === box));
    this.#light(box);
  }

  markMatches(isMatch) {
    this.boxes.forEach((element, index) => element.classList.toggle("match", isMatch(this.cards[index])));
  }

  /** Brings out a box's curves, what it is linked to, and the same node on the other side. */
  #light(box) {
    const id = this.cards[box]?.id ?? NaN, linked = new Set();
    for (const { kind, from, to, path } of this.curves) {
      if (path.classList.toggle("related", from === box || to === box) && kind === "link") linked.add(from).add(to);
    }
    this.boxes.forEach((element, index) => element.classList.toggle("related", linked.has(index) || this.cards[index].id === id));
  }
}
