"use strict";
// Everything from the server goes in as text, never as markup.

const REFRESH_MS = 2000;
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const short = (number) => count(Number(number.toPrecision(3)));

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.textContent = text;
  return made;
}

function size(bytes) {
  const power = Math.min(6, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${short(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

function span(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function notice(level, headline, detail) {
  return element("div", `alert ${level}`, element("b", "", headline), element("span", "", detail));
}

const inService = (cluster) => cluster.datanodes.filter((node) => !node.retirement?.is_complete);

function alerts(cluster) {
  const found = [];
  const addresses = (nodes) => nodes.map((node) => node.address).join(", ");
  if (cluster.safe_mode) found.push(notice("warn", "Safe mode: no changes are taken", cluster.safe_mode));
  const away = cluster.namenodes.filter((node) => node.role === "unreachable");
  if (away.length) found.push(notice("warn", `Namenodes out of reach: ${addresses(away)}`, "The cluster serves only while most of its namenodes run."));
  const lost = cluster.missing_blocks + cluster.corrupt_blocks;
  if (lost) found.push(notice("bad", `Blocks with no good replica: ${count(lost)}`, "verbline fsck / names their files."));
  for (const { address, retirement } of cluster.datanodes.filter((node) => node.retirement?.obstacle)) {
    found.push(notice("warn", `Cannot retire: ${address}`, retirement.obstacle));
  }
  const dead = inService(cluster).filter((node) => node.health === "dead");
  if (dead.length) found.push(notice("bad", `Dead: ${addresses(dead)}`, "Replicas are made again from the other datanodes."));
  const running = cluster.datanodes.filter((node) => node.health !== "dead");
  for (const cause of new Set(running.map((node) => node.fallback).filter(Boolean))) {
    found.push(notice("warn", `Fell back to TCP: ${addresses(running.filter((node) => node.fallback === cause))}`, cause));
  }
  const damaged = running.filter((node) => node.failed_volumes);
  if (damaged.length) found.push(notice("warn", `Failed volumes: ${addresses(damaged)}`, "Each datanode's log has the cause."));
  return found;
}

function tiles(cluster) {
  const { space } = cluster;
  const tile = (title, level, figure, detail) => element("div", "tile", element("span", "", title), element("b", level, figure), element("span", "", detail));
  const all = inService(cluster);
  const live = all.filter((node) => node.health === "live");
  const onRdma = live.filter((node) => node.transport === "rdma").length;
  const fellBack = live.filter((node) => node.fallback).length;
  const lost = cluster.missing_blocks + cluster.corrupt_blocks;
  return [
    tile("On RDMA", fellBack ? "warn" : onRdma ? "good" : "", `${onRdma} of ${live.length}`, `${fellBack} fell back to TCP`),
    tile("Live datanodes", live.length && live.length === all.length ? "good" : "bad", `${live.length} of ${all.length}`, `Safe mode is ${cluster.safe_mode ? "on" : "off"}`),
    tile("Used", "", size(space.used), `${size(space.remaining)} free of ${size(space.capacity)}`),
    tile("Files and directories", "", count(cluster.inodes), `${count(cluster.blocks)} blocks, ${count(cluster.open_files)} open files`),
    tile("Under-replicated blocks", lost ? "bad" : cluster.under_replicated_blocks ? "warn" : "good", count(cluster.under_replicated_blocks), `${count(cluster.missing_blocks)} missing, ${count(cluster.corrupt_blocks)} corrupt`),
  ];
}

const cell = (text, className = "") => element("td", className, text);

function namenodeRow(node) {
  const level = { active: "good", standby: "", unreachable: "bad" }[node.role] ?? "warn";
  return element("tr", "", cell(node.name), cell(node.address), cell(node.role, level), cell(node.lag === null ? "–" : count(node.lag), "number"));
}

function stateCell({ health, retirement, failed_volumes }) {
  if (retirement?.is_complete) return cell("retired");
  const remarks = [];
  if (retirement) remarks.push(`retiring, ${count(retirement.blocks_left)} blocks left`);
  if (failed_volumes) remarks.push(`${count(failed_volumes)} sick volumes`);
  const level = health === "dead" ? "bad" : health === "live" && !remarks.length ? "good" : "warn";
  return cell([health, ...remarks].join("; "), level);
}

function datanodeRow(node) {
  const transportLevel = node.fallback ? "warn" : node.transport === "rdma" ? "good" : "";
  return element("tr", "",
    cell(node.address),
    cell(node.host_name),
    stateCell(node),
    cell(node.transport.toUpperCase() + (node.fallback ? ", fell back" : ""), node.health === "dead" ? "" : transportLevel),
    cell(node.rdma_port ?? "–"),
    ...[count(node.replicas), size(node.space.used), size(node.space.remaining), `${span(node.last_contact_ms / 1000)} ago`].map((text) => cell(text, "number")));
}

// A value of null is a time with no calls.
function chart(id, values, secondsEach) {
  const [left, right, top, bottom] = [52, 516, 8, 110];
  const highest = Math.max(...values, 0) || 1;
  const step = 10 ** Math.floor(Math.log10(highest));
  const ceiling = Math.ceil(highest / step) * step;
  const steps = Math.max(values.length - 1, 1);
  const y = (value) => bottom - ((bottom - top) * value) / ceiling;
  const points = values.flatMap((value, place) => (value === null ? [] : [`${left + ((right - left) * place) / steps},${y(value)}`]));
  const grid = [0, ceiling / 2, ceiling].flatMap((value) => [
    shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, short(value)),
  ]);
  byId(id).replaceChildren(...grid, shape("polyline", { points: points.join(" ") }),
    shape("text", { x: left, y: 126 }, `${span(steps * secondsEach)} ago`), shape("text", { x: right, y: 126, "text-anchor": "end" }, "now"));
  const newest = values.at(-1) ?? null;
  byId(`${id}-now`).textContent = newest === null ? "" : short(newest);
}

async function refresh() {
  try {
    const response = await fetch("status.json", { cache: "no-store", signal: AbortSignal.timeout(10000) });
    if (!response.ok) throw new Error(await response.text());
    const { version, cluster, history, sample_seconds } = await response.json();
    byId("identity").textContent = `${version} · cluster ${cluster.cluster_id}`;
    byId("alerts").replaceChildren(...alerts(cluster));
    byId("tiles").replaceChildren(...tiles(cluster));
    byId("group").hidden = cluster.namenodes.length < 2;
    byId("namenodes").replaceChildren(...cluster.namenodes.map(namenodeRow));
    byId("datanodes").replaceChildren(...cluster.datanodes.map(datanodeRow));
    chart("rate", history.map((sample) => sample.calls_per_s), sample_seconds);
    chart("latency", history.map((sample) => sample.mean_ms), sample_seconds);
  } catch (error) {
    byId("alerts").replaceChildren(notice("bad", "The namenode does not answer, so this page is out of date", error.message));
  }
  setTimeout(refresh, REFRESH_MS);
}

refresh();
