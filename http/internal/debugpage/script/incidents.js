// The incidents of this run, and the files of earlier ones.

// listedFiles is the most that the server lists.
const listedFiles = 200;

function downloadLink(file) {
  return element("a", { href: `incidents/files/${encodeURIComponent(file.name)}`, download: file.name },
    `Download (${count(Math.ceil(file.bytes / 1024))} KiB)`);
}

// restartVerbs stand before a restart's time, by its outcome.
const restartVerbs = { recovering: "has taken", recovered: "took", failed: "was given up after" };

// timing puts the clients' pause first, since a hang is over by the time that a restart begins.
function timing(incident) {
  const restart = `restart ${restartVerbs[incident.outcome]} ${duration(incident.recovery_seconds)}.`;
  if (!incident.pause_seconds) return element("p", { key: "timing" }, `The ${restart}`);
  return element("p", { key: "timing" }, element("b", {}, `Clients saw a pause of ${duration(incident.pause_seconds)}`), `; the ${restart}`);
}

function incidentCard(incident, file) {
  const listing = (title, text) => text && fold(title, title, element("pre", { tabIndex: 0 }, text));
  const unlisted = incident.requests_touched - incident.requests.length;
  const slow = incident.outcome === "recovered" && incident.pause_seconds >= stallSeconds;
  const state = slow ? "slow" : incident.outcome;
  return element("div", { key: incident.trace_id, className: "incident", tone: toneOf(state) },
    element("p", {}, element("b", {}, `${incident.scope} restart${severalEngines ? ` in engine ${incident.engine}` : ""}`), " ", badge(state, incident.outcome), " ", element("time", {}, dateAndTime(incident.time))),
    element("p", {}, incident.cause),
    timing(incident),
    incident.cache && element("p", { key: "cache", className: "quiet" },
      `The cache kept ${plural(incident.cache.kept_blocks, "block")} and lost ${count(incident.cache.lost_blocks)}.`),
    incident.requests_touched > 0 && fold("touched", `${plural(incident.requests_touched, "request")} touched`,
      incident.requests.map((request) => element("p", { key: String(request.number) }, requestLink(request))),
      unlisted > 0 && quiet(`and ${count(unlisted)} more`, "p")),
    fold("advice", "What to do", element("p", {}, incident.advice), quiet(`Trace ${incident.trace_id}`, "p")),
    listing(`History of invariant ${incident.invariant}`, incident.history?.join("\n")),
    listing("Stack", incident.stack),
    listing("The process's last output", incident.output),
    listing("Last transitions", incident.transitions?.join("\n")),
    file && element("p", { key: "file" }, downloadLink(file)));
}

function fileCard(file) {
  const place = file.engine > 0 || (severalEngines && file.engine === 0) ? ` in engine ${file.engine}` : "";
  return element("div", { key: file.name, className: "incident", tone: "quiet" },
    element("p", {}, element("b", {}, file.scope === "front" ? "the server died" : `${file.scope} restart${place}`), " ",
      file.outcome && badge(file.outcome), " ", element("time", {}, dateAndTime(file.time))),
    element("p", {}, file.cause),
    element("p", {}, downloadLink(file)));
}

function showIncidents(incidents, files) {
  const fileOf = (incident) => files.find((file) => file.this_run && file.id === incident.id);
  const oldest = incidents.at(-1)?.id ?? 1;
  const older = files.filter((file) => file.this_run && file.id < oldest);
  const earlier = files.filter((file) => !file.this_run);
  const total = incidents[0]?.id ?? 0;
  show("incident-count", [`${count(total)} in this run`, earlier.length > 0 && `, ${count(earlier.length)} before it`]);
  show("incidents", [
    total === 0 && element("p", { key: "none", className: "quiet" }, "Nothing has restarted in this run."),
    ...incidents.map((incident) => incidentCard(incident, fileOf(incident))),
    oldest > 1 && element("h3", { key: "older" }, `Of ${plural(oldest - 1, "older incident")}, only files are kept`),
    ...older.map(fileCard),
    earlier.length > 0 && element("h3", { key: "earlier" }, "From before the restart"),
    ...earlier.map(fileCard),
    files.length >= listedFiles && element("p", { key: "cut", className: "quiet" }, "Any older files are in the state folder."),
  ]);
}

// download fetches the file itself, since a plain link cannot carry the API key.
async function download(link) {
  try {
    const response = await send(link.href);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const address = URL.createObjectURL(await response.blob());
    element("a", { href: address, download: link.download }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
    show("download-error", []);
  } catch (error) {
    show("download-error", [`${link.download} was not downloaded: ${error.message}`]);
  }
}

byId("incidents").addEventListener("click", (event) => {
  const link = event.target.closest("a[download]");
  if (!link) return;
  event.preventDefault();
  download(link);
});
