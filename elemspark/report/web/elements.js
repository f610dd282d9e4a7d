// Elements and numbers. Text only ever enters the page as a text node or an attribute.

const byId = (id) => document.getElementById(id);
const present = (parts) => [parts].flat(Infinity).filter((part) => part || part === 0);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(d3.namespaces.svg, tag), attributes, children);
const button = (text, onclick, label) =>
  html("button", { type: "button", onclick, "aria-label": label, title: label }, text);
const note = (...text) => html("p", { class: "note" }, text);
const section = (id, title, ...body) => html("section", { id }, html("h3", {}, title), body);

const whole = d3.format(",d");
const decimals = d3.format(".3f");
const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;
const qValue = (q) => (q == null ? "" : q < 1e-12 ? "< 1e-12" : d3.format(q < 0.001 ? ".1e" : ".2r")(q));

// "a, b and c", of texts or elements.
const joined = (parts, last = " and ") =>
  parts.map((part, at) => [at > 0 && (at < parts.length - 1 ? ", " : last), part]);
