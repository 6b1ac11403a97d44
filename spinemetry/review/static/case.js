// A case: its views, the chosen vertebra or line, and the reader's decisions. The server draws and words all.
import {dragLines, nudgeLines} from "./lines.js";
import {caseAt, destination, fetchAhead, pixelsOf} from "./loading.js";
import {all, cancelWaiting, inTurn, one, remember, save, tell, update} from "./page.js";
import {Pane} from "./pane.js";
import {follow} from "./shared.js";

const AGAIN = " To leave this case anyway, press the key again.";
const SETTLING_MS = 200;  // lets a case appear before any other work begins
let settings, panes, chosen, windowCount, fitting;

const settingsOf = page => JSON.parse(one("#viewer", page).dataset.settings);
const shown = (...roles) => panes.filter(pane => !pane.element.hidden && roles.includes(pane.role));
const closeViews = () => shown("main", "coronal", "earlier");
const items = () => all("#items button");

// Choosing

function choose(target, recentre = true) {
  chosen = target;
  for (const part of all("[data-for]")) part.classList.toggle("chosen", part.dataset.for === target);
  for (const item of items()) item.setAttribute("aria-pressed", item.dataset.for === target);
  for (const pane of panes) {
    const centre = one(".chosen[data-centre]", pane.svg)?.dataset.centre;
    pane.element.hidden = !centre && pane.role !== "whole";
    if (centre && recentre && pane.role !== "whole") pane.centreOn(...JSON.parse(centre));
  }
  if (fitting && recentre) fitWindow();
}

function step(by) {
  const targets = items().map(item => item.dataset.for), target = targets[targets.indexOf(chosen) + by];
  if (target) choose(target);
}

const openTargets = () => all("#open li").map(item => item.textContent);

function nextFinding() {
  const targets = openTargets();
  choose(targets[(targets.indexOf(chosen) + 1) % targets.length] ?? chosen);
}

// Looking

function scroll(pane, by) {
  pane?.setSlice(pane.slice + by);
  if (pane?.role !== "main" && pane?.role !== "earlier") return;
  for (const other of panes.filter(other => other !== pane && ["main", "earlier"].includes(other.role))) {
    if (pane.scrolls) other.setSlice(other.nearest(pane.offset));
  }
}

function showWindow(level, width) {
  [one("#level").value, one("#width").value] = [Math.round(level), Math.max(1, Math.round(width))];
}

function setWindow(level, width) {
  showWindow(level, width);
  applyWindow();
}

const currentWindow = () => [Number(one("#level").value), Math.max(1, Number(one("#width").value))];

function applyWindow() {
  fitting = false;
  panes.forEach(pane => pane.setWindow(...currentWindow()));
}

// A window without numbers follows the chosen line, and leaves the other views as they are stored.
function useWindow(count) {
  const [name, window] = settings.windows[(windowCount = count) % settings.windows.length];
  setWindow(...window ?? settings.windows.at(-1)[1]);
  if ((fitting = !window)) fitWindow();
  return name;
}

function fitWindow() {
  const pane = shown("main")[0], window = pane?.windowOfMiddle();
  if (!window) return;
  showWindow(...window);
  pane.setWindow(...currentWindow());
}

const views = {
  up: () => inTurn(() => step(-1)),
  down: () => inTurn(() => step(1)),
  finding: () => inTurn(nextFinding),
  right: () => scroll(shown("main")[0], -1),
  left: () => scroll(shown("main")[0], 1),
  front: () => scroll(shown("coronal")[0], -1),
  back: () => scroll(shown("coronal")[0], 1),
  in: () => closeViews().forEach(pane => pane.zoom.by(1.3)),
  out: () => closeViews().forEach(pane => pane.zoom.by(1 / 1.3)),
  reset() {
    for (const pane of panes) pane.zoom.show(pane.zoom.home), pane.setSlice(pane.nearest(0));
    useWindow(0);
    choose(chosen);
  },
  window: () => tell(`Window: ${useWindow(windowCount + 1)}`),
  lines: button => button.setAttribute("aria-pressed", !one("#viewer").classList.toggle("bare")),
  help: () => one("#help").showModal(),
  previous: () => leave(() => history.back()),
};

function listenTo(pane) {
  let turned = 0;
  pane.svg.addEventListener("wheel", event => {
    if (event.ctrlKey) return;
    event.preventDefault();
    if (!pane.scrolls) return pane.zoom.by(Math.exp(-event.deltaY / 500), pane.zoom.at(event));
    turned += event.deltaMode ? 40 * event.deltaY : event.deltaY;  // a touchpad sends many small turns
    if (Math.abs(turned) >= 40) scroll(pane, Math.sign(turned)), turned = 0;
  }, {passive: false});
  pane.svg.addEventListener("contextmenu", event => event.preventDefault());
  pane.svg.addEventListener("pointerdown", down => {
    if (down.button !== 2 && !down.shiftKey) return;
    const [level, width] = currentWindow();
    follow(down, move => {
      const right = move.clientX - down.clientX, lower = move.clientY - down.clientY;
      setWindow(level + lower * width / 300, width * Math.exp(right / 200));
    });
  });
  pane.svg.addEventListener("pointermove", event => {
    const value = settings.unit && pane.valueAt(event);
    one(".value", pane.element).textContent = value === undefined ? "" : `${value} ${settings.unit}`;
  });
  pane.svg.addEventListener("pointerleave", () => one(".value", pane.element).textContent = "");
  dragLines(pane, target => choose(target, false), decide);
}
addEventListener("input", ({target}) => target.matches("#level, #width") && applyWindow());

// Deciding

// Choosing waits its turn too, so a decision goes to what is chosen after all the keys before it.
function decide(fields, onwards = false) {
  inTurn(async () => {
    const decision = {target: chosen, ...fields, note: one("#note").value, version: settings.version};
    await save(settings.decisions, decision, settings.address).catch(error => {
      dispatchEvent(new Event("unsaved"));
      throw error;
    });
    one("#note").value = "";
    if (onwards && openTargets().length && !openTargets().includes(chosen)) choose(openTargets()[0]);
  });
}

addEventListener("click", event => {
  const control = event.target.closest("[data-view], [data-decide], #next, button[data-for], svg [data-for]");
  if (!control) return;
  const {view, decide: fields, for: target} = control.dataset;
  const recentre = !control.closest(".pane:not([data-role=whole])");
  if (view) views[view](control);
  else if (fields) decide(JSON.parse(fields), true);
  else if (target) inTurn(() => choose(target, recentre));
  else if (!event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    leave(next);
  }
});
addEventListener("submit", event => {
  if (event.target.method === "dialog") return;
  event.preventDefault();
  decide(Object.fromEntries(new FormData(event.target, event.submitter)));
});
addEventListener("updated", ({detail: fresh}) => {
  if (settingsOf(fresh).version !== settings.version) return location.reload();
  const kept = items().some(item => item.dataset.for === chosen);
  choose(kept ? chosen : items()[0]?.dataset.for ?? null, !kept);
});
nudgeLines(decide);

// From case to case. Replacing the page's content is several times as quick as loading a new page.

// A quick reader's next key must not carry them past something that wasn't saved. Pressed again, it does.
function leave(go) {
  inTurn(() => {
    const words = one("#message.failed")?.textContent || (one("#note").value && "Your note isn't saved.");
    return words && !words.endsWith(AGAIN) ? tell(words + AGAIN, true) : go();
  });
}

async function next() {
  const {address, isCase} = await destination(one("#next").href);
  if (!isCase) {
    cancelWaiting();
    return location.assign(address);
  }
  const loaded = await caseAt(address);
  history.pushState(null, "", address);
  await replaceCase(loaded);
}

async function replaceCase({page, pixels}) {
  delete document.body.dataset.ready;
  remember(page);
  one("main").replaceWith(one("main", page));
  tell("");
  await begin(pixels);
  scrollTo(0, 0);
  cancelWaiting();  // keys that were pressed before this case could be seen don't decide it
}

async function begin(pixels) {
  settings = settingsOf(document);
  panes = all(".pane").map(element => new Pane(element, settings.values));
  panes.forEach(listenTo);
  useWindow(0);
  choose(settings.first);
  await pixels.then(
    bytes => panes.forEach(pane => pane.show(bytes.get(pane.stack?.address))),
    error => tell(`No images: ${error.message}`, true),
  );
  if (fitting) fitWindow();
  document.body.dataset.ready = "";
  setTimeout(() => {
    catchUp();
    inTurn(() => void fetchAhead(one("#next").href).catch(() => {}));
  }, SETTLING_MS);
}

// Another reader may have decided. If the server has stopped, the next decision will say so.
const catchUp = () => inTurn(() => update(settings.address).catch(() => {}));

addEventListener("focus", catchUp);
addEventListener("pageshow", event => event.persisted && location.reload());
addEventListener("popstate", () => inTurn(async () => replaceCase(await caseAt(location.href))));
begin(pixelsOf(document));
