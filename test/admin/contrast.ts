/** Runs in the page. Gives each visible text whose contrast is below WCAG's 4.5:1, and how many it saw. */
export const FIND_FAINT_TEXT = `(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const luminance = (layers) => {
    for (const color of layers) {
      canvas.fillStyle = color;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const texts = [...document.body.querySelectorAll('*')].filter((element) =>
    element.checkVisibility() && [...element.childNodes].some((node) => node.data?.trim()));
  const faint = texts.flatMap((element) => {
    const styles = [];
    for (let each = element; each; each = each.parentElement) styles.unshift(getComputedStyle(each));
    const behind = styles.map((style) => style.backgroundColor);
    const opacity = styles.reduce((product, style) => product * style.opacity, 1);
    const ink = 'color-mix(in srgb, ' + styles.at(-1).color + ' ' + opacity * 100 + '%, transparent)';
    const pair = [luminance(behind), luminance([...behind, ink])].map((value) => value + 0.05);
    const ratio = Math.max(...pair) / Math.min(...pair);
    return ratio < 4.5 ? element.textContent + ': ' + ratio.toFixed(2) : [];
  });
  return { faint, seen: texts.length };
})()`;
