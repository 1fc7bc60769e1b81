// Every page works without this. It keeps pages live, finishes long searches, and takes dropped files.
"use strict";

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Tries until the server gives the page, and says why it does not meanwhile.
async function ask(url) {
  for (;;) {
    const response = await fetch(url, { headers: { "X-Refresh": "1" } }).catch(() => null);
    const text = response?.ok ? await response.text().catch(() => null) : null;
    byId("trouble").textContent = troubleOf(response);
    byId("offline").hidden = text !== null || Boolean(document.querySelector("[data-retry]"));
    if (text !== null) return text;
    if (response && response.status >= 400 && response.status < 500) await reload();
    await pause(3000);
  }
}

// A proxy in front of a server that is down answers too, but without our header.
function troubleOf(response) {
  if (!response || response.ok || !response.headers.has("X-Trace-Id")) return "The server does not answer";
  return response.status === 503 ? "The server cannot reach its storage" : "The server reports an error";
}

// After a sign-in in another tab, nothing of the new one may appear under the old one's name.
async function load(url) {
  const fresh = new DOMParser().parseFromString(await ask(url), "text/html");
  if (fresh.body.dataset.check !== document.body.dataset.check) await reload();
  return fresh;
}

function reload() {
  location.reload();
  return new Promise(() => {});
}

// Changes only what differs, so that focus, clicks and half-filled forms survive.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  // A button must not turn into another under the pointer or the focus.
  if (old.getAttribute("action") !== fresh.getAttribute("action")) return old.replaceWith(fresh);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  // A row with an id stays the same element while rows come and go around it.
  const freshes = [...fresh.childNodes];
  const ids = new Set(freshes.map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  const known = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  for (const child of freshes) {
    const twin = child.id ? known.get(child.id) : next?.id ? null : next;
    if (!twin) {
      old.insertBefore(child, next);
      continue;
    }
    while (next && next !== twin && !next.id) next = removed(next);
    if (twin === next) next = next.nextSibling;
    else old.insertBefore(twin, next);
    patch(twin, child);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

async function keepLive() {
  while (document.body.dataset.check) {
    const isLive = main.dataset.refresh;
    await pause(Number(isLive || 5000));
    if (document.hidden && !main.querySelector("[data-drives-work]")) continue;
    const fresh = await load(isLive ? location.href : "/ui/status");
    patch(byId("banner"), fresh.getElementById("banner"));
    byId("pages").lastElementChild.replaceChildren(...fresh.getElementById("pages").lastElementChild.childNodes);
    if (isLive) patch(main, fresh.querySelector("main"));
  }
}

async function finishSearch() {
  const [rows, onward] = [byId("found"), byId("onward")];
  const next = onward?.querySelector("[rel=next]");
  let isSearching = onward?.querySelector(".working");
  while (isSearching && rows.children.length < Number(onward.dataset.wanted)) {
    const [fresh, address] = [await load(next.href), new URL(next.href)];
    rows.append(...fresh.getElementById("found").children);
    const further = fresh.querySelector("#onward [rel=next]");
    isSearching = fresh.querySelector("#onward .working");
    if (!further) next.remove();
    else address.searchParams.set("cursor", new URL(further.getAttribute("href"), address).searchParams.get("cursor"));
    next.href = address;
  }
  onward?.querySelector(".working")?.remove();
  onward?.querySelector(".empty")?.toggleAttribute("hidden", rows.children.length > 0);
}

async function finishCount() {
  const line = byId("matches");
  if (!line?.dataset.more) return;
  const address = new URL(line.dataset.more, location.href);
  let matches = Number(line.dataset.matches);
  for (let cursor = true; cursor; ) {
    const step = JSON.parse(await ask(address));
    [matches, cursor] = [matches + step.matches, step.cursor];
    address.searchParams.set("cursor", cursor);
    line.textContent = `${cursor ? "At least " : ""}${matches.toLocaleString("en")} ${line.dataset.noun ?? "domain"}${matches === 1 ? "" : "s"}`;
  }
}

// The selects change only once, at the end, and keep what has been chosen meanwhile.
async function finishLabels(picker) {
  let fresh = picker;
  while (fresh.dataset.moreLabels) {
    fresh = new DOMParser().parseFromString(await ask(picker.dataset.moreLabels), "text/html").querySelector(".picker");
  }
  const selects = new Map([...fresh.querySelectorAll("select")].map((select) => [select.dataset.label, select]));
  for (const old of picker.querySelectorAll("select")) {
    const select = selects.get(old.dataset.label);
    if (!select) continue;
    select.options[0].text = old.options[0].text;
    select.value = old.value;
  }
  const focused = selects.get(picker.contains(document.activeElement) && document.activeElement.dataset.label);
  picker.replaceWith(fresh);
  focused?.focus();
}

function takeDrops() {
  const form = byId("new");
  if (!form) return;
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    form.classList.add("dropping");
  });
  document.addEventListener("dragleave", () => form.classList.remove("dropping"));
  document.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    form.classList.remove("dropping");
    form.elements.file.files = event.dataTransfer.files;
    form.requestSubmit(form.querySelector("button"));
  });
}

// A second click must not start a second job.
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  form.ariaBusy = "true";
  submitter?.classList.add("working");
});

// Going back shows the page as it was left.
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) {
    form.ariaBusy = null;
    form.querySelector("button.working")?.classList.remove("working");
  }
});

for (const button of document.querySelectorAll("[data-back]")) {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}
const deciding = document.querySelector(".deciding");
if (deciding) deciding.parentElement.scrollTop = deciding.offsetTop - 80;
takeDrops();
document.querySelector("form[data-go-on]")?.requestSubmit();
const moved = document.querySelector("[data-address]");
if (moved) history.replaceState(null, "", moved.dataset.address);
document.querySelectorAll("[data-more-labels]").forEach(finishLabels);
if (document.querySelector("[data-retry]")) pause(1000).then(() => ask(location.href)).then(reload);
finishSearch().then(finishCount);
keepLive();
