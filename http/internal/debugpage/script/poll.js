// Polling, the API key, and what the page shows when it gets no answer.

const pollEveryMs = 1000;
// staleAfterMs is how long an answer may take before the page stops calling its figures live.
const staleAfterMs = 3000;
const giveUpAfterMs = 15_000;
const keyItem = "troupe-api-key";

class KeyRefused extends Error {}
class StillLoading extends Error {}

// refreshes counts the refreshes that have begun, so that a late answer can be dropped.
let refreshes = 0;
// answeredAt is when the figures on the page were true, or null if there are none.
let answeredAt = null;
// incidentFiles is the last list of files. It is polled by itself, since a disk may be slow.
let incidentFiles = [];

function send(path, signal) {
  const key = sessionStorage.getItem(keyItem);
  return fetch(path, { headers: key ? { Authorization: `Bearer ${key}` } : {}, signal });
}

// get returns a route's JSON, or null for a 404.
async function get(path) {
  const response = await send(path, AbortSignal.timeout(giveUpAfterMs));
  if (response.status === 401) throw new KeyRefused();
  if (response.status === 404) return null;
  if (response.status === 503 && (await response.text()).includes("still loading")) throw new StillLoading();
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}

function askForKey() {
  if (sessionStorage.getItem(keyItem)) byId("login-hint").textContent = "That key was refused. Try another.";
  sessionStorage.removeItem(keyItem);
  showStatus("locked");
  show("figures", []);
  byId("main").hidden = true;
  byId("login").hidden = false;
  byId("key").focus();
}

function showStale(state, why) {
  showStatus(state, answeredAt ? `${why} What is below is from ${dateAndTime(answeredAt)}, and is not live.` : why);
  document.body.classList.add("stale");
  for (const figure of byId("figures").querySelectorAll("dd")) figure.textContent = "–";
}

async function refresh() {
  const turn = ++refreshes;
  const search = byId("search").value.trim();
  const overdue = setTimeout(() => turn === refreshes && showStale("unreachable", "The server is not answering."), staleAfterMs);
  try {
    const [state, activity, incidents, requests] = await Promise.all(
      ["state", "activity", "incidents", `requests?id=${encodeURIComponent(search)}`].map(get));
    if (turn !== refreshes) return;
    answeredAt = Date.now();
    document.body.classList.remove("stale");
    byId("main").hidden = false;
    showEngineStatus(state, activity);
    showFigures(state, activity, incidents);
    showTree(state, activity);
    showTiers(state, activity);
    showIncidents(incidents, incidentFiles);
    showCharts(activity, incidents);
    showRequests({ search, requests });
    await showTimeline();
  } catch (error) {
    if (turn !== refreshes) return;
    if (error instanceof KeyRefused) askForKey();
    else if (error instanceof StillLoading) showStale("loading", "The server is starting.");
    else showStale("unreachable", `The server cannot be reached: ${error.message}.`);
  } finally {
    clearTimeout(overdue);
  }
}

async function refreshFiles() {
  // If the server is at fault, refresh says so.
  incidentFiles = await get("incidents/files").catch(() => null) ?? incidentFiles;
}

async function poll(work) {
  if (!document.hidden && byId("login").hidden) await work();
  setTimeout(poll, pollEveryMs, work);
}

byId("search").addEventListener("input", refresh);
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header carries bytes, so a key that is not ASCII goes as its UTF-8.
  sessionStorage.setItem(keyItem, String.fromCharCode(...new TextEncoder().encode(byId("key").value.trim())));
  byId("key").value = "";
  byId("login").hidden = true;
  refresh();
});
followAddress();
poll(refreshFiles);
setTimeout(poll, pollEveryMs, refresh);
