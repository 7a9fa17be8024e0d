// Keeps the page current: fetches its own address again, and changes only the elements that differ, so that
// the focus, the scroll position and half-typed filters stay.

const PAUSE_MS = 2000;
// A large page waits for so many times as long as its last update took.
const REST_FACTOR = 5;

const pause = document.getElementById("pause");
const stopped = document.getElementById("stopped");

function merge(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE || shown.nodeName !== fresh.nodeName) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const olds = [...shown.childNodes];
  const news = [...fresh.childNodes];
  news.forEach((child, index) => (olds[index] ? merge(olds[index], child) : shown.append(child)));
  olds.slice(news.length).forEach((child) => child.remove());
}

function show(page) {
  const focused = document.activeElement;
  const link = focused.getAttribute("href");
  const choice = focused.matches("select") ? focused.value : null;
  for (const id of ["outage", "main"]) merge(document.getElementById(id), page.getElementById(id));
  // A row that has come or gone moves the others to different elements.
  if (link && !(focused.isConnected && focused.getAttribute("href") === link)) {
    document.querySelector(`main a[href="${CSS.escape(link)}"]`)?.focus({ preventScroll: true });
  }
  if (choice !== null) focused.value = choice;
}

async function update() {
  const began = performance.now();
  if (!document.hidden && pause.ariaPressed !== "true") {
    try {
      const answer = await fetch(location.href);
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      stopped.hidden = Boolean(page.getElementById("main"));
      if (stopped.hidden) show(page);
    } catch {
      stopped.hidden = false;
    }
  }
  const busy = document.querySelector(".pending");
  setTimeout(update, busy ? PAUSE_MS / 4 : Math.max(PAUSE_MS, REST_FACTOR * (performance.now() - began)));
}

pause.hidden = false;
pause.addEventListener("click", () => {
  pause.ariaPressed = String(pause.ariaPressed !== "true");
  pause.textContent = pause.ariaPressed === "true" ? "Resume updates" : "Pause updates";
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (search && event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

setTimeout(update, PAUSE_MS);
