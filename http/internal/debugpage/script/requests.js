// The list of requests.

// The server lists at most so many requests, and among them so many refusals.
const listedRequests = 200;
const listedRefusals = 50;

// answered is the server's last list, and listed what the page shows of it.
let answered = { search: "", requests: [] };
let listed = [];

const keyOf = (request) => `${request.number} ${request.trace_id}`;

function stateBadges(request) {
  if (request.outcome === "refused") return [badge("refused", `refused ${request.status}`)];
  if (request.unlisted && !request.reason) return [badge("", `was ${request.state}`)];
  const stalled = !request.reason && request.output_tokens > 0 && request.silent_seconds >= stallSeconds;
  return [
    !(stalled && request.state === "decoding") && badge(request.reason || request.state),
    stalled && badge("stalled", `stalled ${count(request.silent_seconds)} s`),
    request.restarts > 0 && badge("recovering", "restarted"),
    request.moves > 0 && badge("moved"),
    request.preemptions > 0 && badge("preempted"),
    !stalled && request.stalls > 0 && badge("slow", plural(request.stalls, "stall")),
  ];
}

function figureCells(request) {
  if (request.outcome === "refused") return [element("td", { className: "why", colSpan: 6 }, `${request.route}: ${request.refusal ?? ""}`)];
  const time = (seconds) => (seconds > 0 ? duration(seconds) : "–");
  const cell = (label, text, tone) => element("td", { className: "figure", data: { label }, tone }, text);
  return [
    cell("Prompt", count(request.prompt_tokens)), cell("Cached", count(request.cached_tokens)), cell("Output", count(request.output_tokens)),
    cell("First token", time(request.first_token_seconds)),
    cell("Longest gap", time(request.longest_gap_seconds), request.longest_gap_seconds >= stallSeconds && "bad"),
    cell("Total", time(request.seconds)),
  ];
}

function requestRow(request) {
  const isChosen = chosen !== null && keyOf(chosen) === keyOf(request);
  const engine = severalEngines && "engine" in request ? `, engine ${request.engine}` : "";
  return element("tr", { key: keyOf(request), className: isChosen ? "chosen" : "", tabIndex: -1, data: { number: request.number } },
    element("td", { className: "name" }, requestLink(request, listed),
      quiet(`${dateAndTime(request.arrived)}${request.choice > 0 ? `, choice ${request.choice}` : ""}${engine}`)),
    element("td", { className: "badges" }, stateBadges(request)),
    figureCells(request));
}

// wouldDisturb reports whether so many new rows would move what the reader is looking at out of view.
function wouldDisturb(newRows) {
  const list = byId("list");
  if (list.scrollTop > 0) return true;
  const selection = getSelection();
  const row = [...byId("requests").rows].find((one) =>
    one.matches(":has(:focus-visible)") || (!selection.isCollapsed && one.contains(selection.anchorNode)));
  if (!row) return false;
  const room = list.getBoundingClientRect().top + parseFloat(getComputedStyle(list).maxHeight) - row.getBoundingClientRect().bottom;
  return newRows * row.offsetHeight > room;
}

function listNote() {
  const { search, requests } = answered;
  if (requests.length === 0 && search) return `No request that is kept has “${search}” in its id or trace id.`;
  if (requests.length === 0) return "No requests yet.";
  if (requests.length >= listedRequests) return `Only the newest ${listedRequests} are listed. Search for an older one.`;
  const refusals = requests.filter((request) => request.outcome === "refused").length;
  if (refusals >= listedRefusals) return `Only the newest ${listedRefusals} refusals are listed. Search for an older one.`;
  return `${plural(requests.length, "request")}.`;
}

// showRequests holds new rows back while they would disturb the reader, and still updates the others.
function showRequests(answer, { force } = {}) {
  const sameSearch = answer.search === answered.search;
  answered = answer;
  const known = new Set(listed.map(keyOf));
  const newer = answer.requests.filter((request) => !known.has(keyOf(request))).length;
  const held = !force && sameSearch && newer > 0 && wouldDisturb(newer);
  const latest = new Map(answer.requests.map((request) => [keyOf(request), request]));
  listed = held ? listed.map((request) => latest.get(keyOf(request)) ?? { ...request, unlisted: true }) : answer.requests;
  show("requests", listed.map(requestRow));
  if (force || !sameSearch) byId("list").scrollTop = 0;
  show("list-note", [listNote()]);
  show("newer", [`Show ${count(newer)} newer`]);
  byId("newer").hidden = !held;
}

// focusList goes to the chosen row, or else the first.
function focusList() {
  const link = byId("requests").querySelector(".chosen a") ?? byId("requests").querySelector("a");
  (link ?? byId("search")).focus();
}

function showNewest() {
  showRequests(answered, { force: true });
  byId("requests").querySelector("a")?.focus();
}

byId("requests").addEventListener("click", (event) => {
  const row = event.target.closest("tr");
  const selecting = !getSelection().isCollapsed && row?.contains(getSelection().anchorNode);
  if (row && !selecting && !event.target.closest("a")) row.querySelector("a").click();
});

byId("requests").addEventListener("keydown", (event) => {
  const row = event.target.closest("tr");
  const focus = (other) => other?.querySelector("a").focus();
  const open = () => row.querySelector("a").click();
  const action = {
    ArrowDown: () => focus(row.nextElementSibling),
    ArrowUp: () => (row.previousElementSibling ? focus(row.previousElementSibling) : showNewest()),
    Home: showNewest,
    End: () => focus(row.parentElement.lastElementChild),
    ArrowRight: () => byId("timeline-card").focus(),
    Enter: open,
    " ": open,
  }[event.key];
  if (!action || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  action();
});

byId("newer").addEventListener("click", showNewest);
byId("skip").addEventListener("click", () => byId("timeline-card").focus());
