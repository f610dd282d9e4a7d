// A picture as PNG.

// An image does not see the page's style sheet, so each element takes its style along.
async function asImage(element) {
  const copy = filled(element.cloneNode(true), { width: element.clientWidth, height: element.clientHeight });
  const originals = element.querySelectorAll("*");
  const kept =
    "display fill stroke stroke-width stroke-dasharray stroke-linejoin opacity paint-order font-family font-size font-weight text-anchor".split(
      " ",
    );
  copy.querySelectorAll("*").forEach((part, at) => {
    const style = getComputedStyle(originals[at]);
    for (const name of kept) part.style.setProperty(name, style.getPropertyValue(name));
  });
  const xml = new XMLSerializer()
    .serializeToString(copy)
    // biome-ignore lint/suspicious/noControlCharactersInRegex: XML forbids these, and a name may hold them
    .replace(/[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]/g, "\ufffd");
  const image = html("img", { src: `data:image/svg+xml,${encodeURIComponent(xml)}` });
  await image.decode();
  return image;
}

// As it is now, at twice the screen's size, with its legend below it.
async function downloadPicture(picture, legend) {
  const [keys, style] = [[...legend.querySelectorAll(".key")], getComputedStyle(document.body)];
  const canvas = html("canvas", {
    width: 2 * picture.width,
    height: 2 * (picture.height + legend.offsetHeight + 12),
  });
  const pen = Object.assign(canvas.getContext("2d"), {
    fillStyle: style.getPropertyValue("--card"),
    font: ruler.font,
    textBaseline: "middle",
  });
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.scale(2, 2);
  pen.drawImage(await asImage(picture.element), 0, 0);
  pen.fillStyle = style.color;
  const corner = legend.getBoundingClientRect();
  for (const key of keys) {
    const box = key.getBoundingClientRect();
    const [x, y] = [12 + box.left - corner.left, picture.height + box.top - corner.top + box.height / 2];
    pen.drawImage(await asImage(key.firstChild), x, y - 5);
    pen.fillText(key.textContent, x + key.firstChild.clientWidth + 5, y);
  }
  canvas.toBlob((blob) => download(blob, "network.png"));
}
