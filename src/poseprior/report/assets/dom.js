// Building the page. Names from users' files reach it only as text nodes and properties.

const byId = (id) => document.getElementById(id);

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function badge(mark) {
  const element = make("span", { className: "badge", title: mark.meaning }, mark.word);
  element.style.setProperty("--colour", mark.colour);
  return element;
}

function numberCell(text, kind = "") {
  return make("td", { className: `number ${kind}` }, text);
}

function fillAll(selector, text) {
  for (const element of document.querySelectorAll(selector)) element.textContent = text;
}

// Clears the canvas, and returns a pen that counts in CSS pixels.
function penFor(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineCap = "round";
  pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  return pen;
}

function option(text, value) {
  return make("option", { value }, text);
}

// A row of buttons, one of which is pressed. `choices` maps their words to values.
function showChoices(container, choices, onChoice) {
  const buttons = [...choices].map(([words, value]) => {
    const button = make("button", {}, words);
    button.onclick = () => {
      for (const other of buttons) other.ariaPressed = other === button;
      onChoice(value);
    };
    return button;
  });
  container.replaceChildren(...buttons);
  buttons[0]?.click();
}

function offerDownload(button, name, text) {
  button.onclick = () => {
    const href = URL.createObjectURL(new Blob([text]));
    make("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
}

function offerCopy(button, source) {
  const words = button.textContent;
  button.ariaLive = "polite";
  button.onclick = async () => {
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: press Ctrl+C or \u2318C";
    }
    setTimeout(() => (button.textContent = words), 3000);
  };
}

const grouped = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
