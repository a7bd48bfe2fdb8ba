// The allocator's segments at one scale, largest first, flowing from row to row like text.

const SEGMENT_ROW = 22;
const SEGMENT_HEIGHT = 17;
const SEGMENT_GAP = 4;
const SEGMENT_ROWS = 8;
const SEGMENTS_DRAWN = 3000;

class SegmentMap {
  constructor(canvas, summary, detail) {
    Object.assign(this, { canvas, summary, detail });
    const go = (to) => () => this.select(clamp(to(), 0, this.segments.length - 1));
    onKeys(canvas, {
      ArrowLeft: go(() => this.selected - 1), ArrowRight: go(() => this.selected + 1),
      Home: go(() => 0), End: go(() => Infinity),
    });
    canvas.addEventListener("pointermove", (event) => showTip(event, this.describeUnder(event)));
    canvas.addEventListener("pointerleave", (event) => showTip(event, null));
    canvas.addEventListener("click", (event) => this.select(this.pieceUnder(event)?.index ?? -1));
  }

  show(job, point, blocks) {
    this.job = job;
    const segments = [];
    for (const { address, size } of job.segments.filter(lastsThrough(point)).sort((a, b) => a.address - b.address)) {
      const last = segments.at(-1);
      if (job.data.expandable && last && last.address + last.size === address) last.size += size;
      else segments.push({ address, size, blocks: [], live: 0 });
    }
    const starts = segments.map((segment) => segment.address);
    let unplaced = 0;
    for (const block of blocks) {
      const segment = block.address < 0 ? null : segments[lowerBound(starts, block.address + 1) - 1];
      if (!segment) {
        unplaced += block.size;
        continue;
      }
      segment.blocks.push(block);
      segment.live += block.size;
    }
    this.segments = segments.sort((a, b) => b.size - a.size || b.live - a.live).slice(0, SEGMENTS_DRAWN);
    this.summary.textContent =
      `${job.when(point)}: ${size(job.points.reserved[point])} reserved in ${counted(segments.length, "segment")}. ` +
      "Grey is free. A segment that holds anything cannot go back to the driver." +
      (unplaced ? ` Small blocks of ${size(unplaced)} in all are not drawn.` : "") +
      (segments.length > SEGMENTS_DRAWN ? ` The largest ${counted(SEGMENTS_DRAWN, "segment")} are drawn.` : "");
    this.select(-1);
  }

  select(index) {
    this.selected = index;
    const segment = this.segments[index];
    const holders = segment && this.job.holders(segment.blocks).slice(0, 3)
      .map((line) => `${size(line.bytes)} ${line.category.name} from ${line.place}`);
    this.detail.textContent = segment
      ? [this.describe(segment), ...holders].join(" · ")
      : "Click a segment, or use the arrow keys, to see what holds it.";
    describeSlider(this.canvas, Math.max(0, index), this.segments.length - 1, this.detail.textContent);
    this.draw();
  }

  describe(segment) {
    return `Segment of ${size(segment.size)}, ${size(segment.size - segment.live)} free`;
  }

  pieceUnder({ offsetX: x, offsetY: y }) {
    return this.pieces.find((piece) => piece.row === Math.floor(y / SEGMENT_ROW) &&
      x >= piece.left && x < piece.left + piece.width + 1);
  }

  describeUnder(event) {
    const piece = this.pieceUnder(event);
    if (!piece) return null;
    const address = piece.start + (event.offsetX - piece.left) / piece.scale;
    const segment = this.segments[piece.index];
    const block = segment.blocks.find((block) => block.address <= address && address < block.address + block.size);
    const about = block && `${size(block.size)} ${this.job.categories[block.category].name}, ${this.job.place(block.stack)}\n`;
    return (about ?? "") + this.describe(segment);
  }

  layOut(width) {
    const total = this.segments.reduce((sum, segment) => sum + segment.size, 0);
    const gap = this.segments.length > 300 ? SEGMENT_GAP / 2 : SEGMENT_GAP;
    const rows = Math.min(SEGMENT_ROWS, Math.ceil(Math.sqrt(this.segments.length)));
    const pieces = [];
    let [row, left] = [0, 0];
    this.segments.forEach((segment, index) => {
      const length = Math.max(3, (segment.size / total) * width * rows * 0.97);
      if (length < width / 6 && left + length > width) [row, left] = [row + 1, 0];
      for (let done = 0; length - done > 0.5;) {
        if (left >= width - 1) [row, left] = [row + 1, 0];
        const part = Math.min(length - done, width - left);
        const scale = length / segment.size;
        pieces.push({ index, row, left, width: part, scale, start: segment.address + done / scale,
          opens: done === 0, closes: length - done - part <= 0.5 });
        left += part;
        done += part;
      }
      left = Math.ceil(left) + gap;
    });
    return pieces;
  }

  draw() {
    this.pieces = this.canvas.clientWidth > 2 ? this.layOut(this.canvas.clientWidth) : [];
    this.canvas.style.height = `${SEGMENT_ROW * ((this.pieces.at(-1)?.row ?? 0) + 1)}px`;
    const { pen, colour } = surface(this.canvas);
    const colours = this.job.categories.map((category) => colour(category.key));
    const [free, edge] = [colour("rule"), colour("card")];
    for (const { index, row, left, width, scale, start, opens, closes } of this.pieces) {
      const top = row * SEGMENT_ROW + 2;
      pen.save();
      pen.beginPath();
      // A square end goes on in another row.
      const corners = [opens, closes, closes, opens].map((round) => (round && width > 8 ? 4 : 0));
      pen.roundRect(left, top, width, SEGMENT_HEIGHT, corners);
      pen.clip();
      pen.fillStyle = free;
      pen.fill();
      for (const block of this.segments[index].blocks) {
        const [from, length] = [left + (block.address - start) * scale, block.size * scale];
        pen.fillStyle = colours[block.category];
        pen.fillRect(from, top, Math.max(length, 1), SEGMENT_HEIGHT); // What pins is often tiny.
        if (length > 6 && from > left + 1) {
          pen.fillStyle = edge;
          pen.fillRect(from, top, 0.5, SEGMENT_HEIGHT);
        }
      }
      pen.restore();
      if (index === this.selected) {
        pen.strokeStyle = colour("ink");
        pen.lineWidth = 2;
        pen.strokeRect(left, top - 1, width, SEGMENT_HEIGHT + 2);
      }
    }
  }
}
