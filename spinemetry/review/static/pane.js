// One view: a stack of slices on a canvas, under an SVG of marks whose viewBox says what is shown.
import {one} from "./page.js";
import {Zoom} from "./shared.js";

const BLACK = 4;  // JPEG leaves a blacked-out pixel up to this bright
const NARROWEST = 64;  // a narrower window would show little but the picture's rounding

export class Pane {
  // A stack has a byte for each pixel, and `values` says what each byte stands for.
  constructor(element, values) {
    Object.assign(this, {element, values, svg: one("svg", element), canvas: one("canvas", element)});
    this.stack = JSON.parse(element.dataset.stack);
    this.role = element.dataset.role;
    this.slice = this.nearest(0);
    this.zoom = new Zoom(this.svg, () => this.place());
  }

  show(codes) {
    this.codes = codes;
    this.paint();
    this.place();
  }

  nearest(offset) {
    const distances = this.stack?.offsets.map(own => Math.abs(own - offset)) ?? [0];
    return distances.indexOf(Math.min(...distances));
  }

  get scrolls() {
    return this.stack?.offsets.length > 1;
  }

  get offset() {
    return this.stack?.offsets[this.slice] ?? 0;
  }

  setSlice(slice) {
    this.slice = Math.max(0, Math.min((this.stack?.offsets.length ?? 1) - 1, slice));
    this.paint();
  }

  setWindow(level, width) {
    const grey = Uint8ClampedArray.from(this.values, value => 255 * ((value - level) / width + 0.5));
    this.colours = Uint32Array.from(grey, value => 0xff000000 | value * 0x010101);
    this.paint();
  }

  // The level and width that span the tones in the middle of the view. Pixels that were blacked out don't count.
  windowOfMiddle() {
    if (!this.codes) return undefined;
    const {left, top, step, columns, rows} = this.stack, {x, y, width, height} = this.zoom.box, codes = [];
    const span = (start, length, most) => [0.3, 0.7].map(
      share => Math.max(0, Math.min(most, Math.round((start + share * length) / step))));
    const [first, last] = span(x - left, width, columns), [upper, lower] = span(y - top, height, rows);
    for (let row = upper; row < lower; row++) {
      const start = (this.slice * rows + row) * columns;
      codes.push(...this.codes.subarray(start + first, start + last).filter(code => code > BLACK));
    }
    if (!codes.length) return undefined;
    const sorted = Uint8Array.from(codes).sort();
    const [low, high] = [0.02, 0.98].map(share => this.values[sorted[Math.floor(share * sorted.length)]]);
    return [(low + high) / 2, Math.max(1.6 * (high - low), NARROWEST)];
  }

  // Show a box of this size about a point.
  centreOn(x, y, {width, height} = this.zoom.box) {
    this.zoom.show({x: x - width / 2, y: y - height / 2, width, height});
  }

  valueAt(event) {
    if (!this.codes) return undefined;
    const {x, y} = this.zoom.at(event), {left, top, step, columns, rows} = this.stack;
    const column = Math.floor((x - left) / step), row = Math.floor((y - top) / step);
    if (column < 0 || column >= columns || row < 0 || row >= rows) return undefined;
    return this.values[this.codes[(this.slice * rows + row) * columns + column]];
  }

  paint() {
    if (!this.codes) return;
    const {columns, rows, labels} = this.stack, image = new ImageData(columns, rows);
    const pixels = new Uint32Array(image.data.buffer), first = this.slice * rows * columns;
    for (let i = 0; i < pixels.length; i++) pixels[i] = this.colours[this.codes[first + i]];
    Object.assign(this.canvas, {width: columns, height: rows});
    this.canvas.getContext("2d", {willReadFrequently: true}).putImageData(image, 0, 0);
    one(".slice", this.element).textContent = labels[this.slice];
    this.element.classList.toggle("off-middle", Math.abs(this.offset) > 5);
  }

  // The canvas has the slice's own pixels. Scaling it is left to the browser, which needs no repainting.
  place() {
    if (!this.stack || this.element.hidden || !this.element.isConnected) return;
    const frame = this.element.getBoundingClientRect(), {a: scale, e, f} = this.svg.getScreenCTM();
    const {left, top, step} = this.stack, x = e - frame.left + scale * left, y = f - frame.top + scale * top;
    this.canvas.style.transform = `translate(${x}px, ${y}px) scale(${scale * step})`;
  }
}
