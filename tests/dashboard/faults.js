// What is wrong with the page as it is laid out: for test_every_page.py.
() => {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const about = (each) => each.outerHTML.slice(0, 120);
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  // WCAG 2's relative luminance of colours that are painted over each other.
  const luminance = (colours) => {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => linear(value / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const grounds = (each) => (each ? [...grounds(each.parentElement), getComputedStyle(each).backgroundColor] : []);
  const hasText = (each) => [...each.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  if (luminance(grounds(document.body)) < 0.5 !== matchMedia("(prefers-color-scheme: dark)").matches) faults.push("the wrong scheme");
  for (const each of shown("body *").filter(hasText)) {
    const style = getComputedStyle(each);
    const ink = each instanceof SVGElement ? style.fill : style.color;
    const [low, high] = [luminance(grounds(each)), luminance([...grounds(each), ink])].sort((a, b) => a - b);
    if ((high + 0.05) / (low + 0.05) < 4.5) faults.push(`too little contrast: ${about(each)}`);
  }
  for (const each of shown("td.code, li .code")) {
    const { width, height } = each.getBoundingClientRect();
    if (height > 45 && width < 200) faults.push(`squeezed: ${about(each)}`);
  }
  for (const each of shown("a[href], button, input, select, textarea")) {
    if (!(each.ariaLabel || (each.labels?.[0] ?? each).textContent.trim())) faults.push(`no name: ${about(each)}`);
  }
  return faults;
}
