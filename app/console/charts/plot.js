// Shared frame of line, scatter and histogram charts: axes, grid, and a tooltip for pointer and keyboard.

import { TruncatedText } from "../components/layout.js";
import { formatTick } from "../lib/format.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { computeTicks, makeLinearScale } from "./scale.js";

const HEIGHT = 250;
const MARGIN = { top: 24, right: 14, bottom: 42 };
const CHARACTER_WIDTH = 6.6; // approximate, in pixels

const snapToPixel = (pixel) => Math.floor(pixel) + 0.5;

function useWidth() {
  const containerRef = useRef();
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(containerRef.current);
    return () => observer.disconnect();
  }, []);
  return [containerRef, width];
}

/**
 * `x` and `y` are axes `{name, domain}`, with optional `format` and `integerTicks`.
 * `points` are the `{x, y, text}` tooltip targets. `children(scaleX, scaleY)` renders the marks.
 */
export function Plot({ label, x, y, points, children }) {
  const [containerRef, width] = useWidth();
  const [activeIndex, setActiveIndex] = useState();
  const getTicks = (axis, maxCount) =>
    computeTicks(axis.domain, maxCount)
      .filter((value) => !axis.integerTicks || Number.isInteger(value))
      .map((value) => [value, (axis.format ?? formatTick)(value)]);
  const yTicks = getTicks(y, 6);
  const marginLeft = 12 + CHARACTER_WIDTH * Math.max(2, ...yTicks.map(([, text]) => text.length));
  const scaleX = makeLinearScale(x.domain, [marginLeft, width - MARGIN.right]);
  const scaleY = makeLinearScale(y.domain, [HEIGHT - MARGIN.bottom, MARGIN.top]);

  function handlePointerMove(event) {
    const bounds = containerRef.current.getBoundingClientRect();
    const pointerX = event.clientX - bounds.left;
    const pointerY = event.clientY - bounds.top;
    const distances = points.map(({ x, y }) => Math.hypot(scaleX(x) - pointerX, (scaleY(y) - pointerY) / 3));
    setActiveIndex(
      distances.reduce(
        (nearestIndex, distance, index) => (distance < distances[nearestIndex] ? index : nearestIndex),
        0,
      ),
    );
  }
  function handleKeyDown(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction) setActiveIndex(Math.max(0, Math.min(points.length - 1, (activeIndex ?? -1) + direction)));
  }
  const activePoint = points[activeIndex];
  const renderSvg = () => html`
    <svg width=${width} height=${HEIGHT} role="img" aria-label=${label}>
      ${yTicks.map(([value, text]) => html`
        <line class="grid" x1=${marginLeft} x2=${width - MARGIN.right} y1=${snapToPixel(scaleY(value))}
          y2=${snapToPixel(scaleY(value))} />
        <text x=${marginLeft - 8} y=${scaleY(value) + 4} text-anchor="end">${text}</text>`)}
      ${getTicks(x, Math.max(3, width / (x.tickSpacing ?? 80))).map(([value, text]) => html`
        <text x=${scaleX(value)} y=${HEIGHT - MARGIN.bottom + 17} text-anchor="middle">${text}</text>`)}
      <text class="axis" x="0" y="11">${y.name}</text>
      <text class="axis" x=${(marginLeft + width - MARGIN.right) / 2} y=${HEIGHT - 4}
        text-anchor="middle">${x.name}</text>
      ${children(scaleX, scaleY)}
      ${activePoint && html`
        <circle class="active-point" cx=${scaleX(activePoint.x)} cy=${scaleY(activePoint.y)} r="4.5" />`}
    </svg>`;
  const xPercent = activePoint && (100 * scaleX(activePoint.x)) / width;
  const tooltipStyle = activePoint && {
    left: `${xPercent}%`,
    top: `${scaleY(activePoint.y)}px`,
    translate: `${-xPercent}% calc(-100% - 10px)`,
  };
  return html`
    <div class="plot" ref=${containerRef} tabindex="0" role="group"
      aria-label="${label}. Use the arrow keys to read values." onPointerMove=${handlePointerMove}
      onPointerLeave=${() => setActiveIndex()} onKeyDown=${handleKeyDown} onBlur=${() => setActiveIndex()}>
      ${width > 0 && renderSvg()}
      <div class="tooltip" role="status" hidden=${!activePoint} style=${tooltipStyle}>
        ${activePoint?.text}
      </div>
    </div>`;
}

/** `entries` are [name, className] pairs. */
export const Legend = ({ entries }) => html`
  <ul class="legend">
    ${entries.map(([name, className]) => html`<li><i class=${className} /><${TruncatedText} text=${name} /></li>`)}
  </ul>`;
