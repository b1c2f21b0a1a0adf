// Tokens and money: by day, agent, model and tenant, and against the budgets.

import { call, post } from "./api.js";
import { h } from "./dom.js";
import { costOf, count, dollars, tokensOf } from "./format.js";
import { live } from "./live.js";
import { empty, facts, field, filters, heading, section, select } from "./widgets.js";

const DAY_MS = 86_400_000;
const MOST_BARS = 20;

/** @typedef {{ of: (totals: Totals) => number, text: (amount: number) => string, cap: (period: Period) => number | undefined }} Measure */

/** @type {Measure} */
const TOKENS = { of: (totals) => totals.totalTokens, text: count, cap: (period) => period.maxTokens };
/** @type {Measure} */
const COST = { of: (totals) => totals.totalCost, text: dollars, cap: (period) => period.maxUsd };

const dateOf = (/** @type {number} */ time) => new Date(time).toISOString().slice(0, 10);

/** @param {number} days */
async function load(days) {
  const { spenders } = await call("usage.spending");
  // The gateway's day, by which budgets go, may be ahead of this one or behind it.
  const today = Date.now() - new Date().getTimezoneOffset() * 60_000;
  const report = await call("sessions.usage", { mode: "gateway", startDate: dateOf(today - (days - 1) * DAY_MS), limit: 0 });
  const tenants = top(report.aggregates.byTenant ?? [], TOKENS).map(({ tenant = "" }) => tenant);
  const period = (/** @type {Usage} */ used, /** @type {Cap} */ cap = {}) => ({ used, maxTokens: cap.tokens, maxUsd: cap.usd });
  const ofTenants = (await post("spending", tenants)).map(({ today: day, thisMonth, caps }, index) => ({
    spender: `tenant:${tenants[index]}`,
    today: period(day, caps?.daily),
    thisMonth: period(thisMonth, caps?.monthly),
  }));
  return { report, spenders: [...spenders, ...ofTenants] };
}

/** @param {Share[]} shares @param {Measure} measure */
const top = (shares, measure) => shares.toSorted((a, b) => measure.of(b.totals) - measure.of(a.totals)).slice(0, MOST_BARS);

/** @param {string} label @param {number} share From 0 to 1. @param {string} figure */
const bar = (label, share, figure, kind = "model") =>
  h("li", {}, h("span", { class: "line", title: label }, label), h("small", {}, figure), h("div", { class: "track" }, h("span", { class: `bar ${kind}`, "--size": Math.min(share, 1) })));

/** @param {string} title @param {Share[]} shares @param {(share: Share) => string | undefined} name @param {Measure} measure */
function ranking(title, shares, name, measure) {
  const shown = top(shares, measure);
  const most = Math.max(...shown.map(({ totals }) => measure.of(totals))) || 1;
  const bars = shown.map((share) => bar(name(share) ?? "", measure.of(share.totals) / most, measure.text(measure.of(share.totals))));
  const rest = shares.length > shown.length && h("li", { class: "muted" }, `${count(shares.length - shown.length)} more have used less.`);
  return shown.length > 0 && section(title, h("ul", { class: "bars card" }, bars, rest));
}

/** @param {Methods["sessions.usage"]} report @param {Measure} measure @param {number | undefined} cap */
function byDay({ startDate, endDate, aggregates }, measure, cap) {
  const amounts = new Map(aggregates.daily.map((day) => [day.date, measure.of(day)]));
  const dates = Array.from({ length: (Date.parse(endDate) - Date.parse(startDate)) / DAY_MS + 1 }, (_, index) => dateOf(Date.parse(startDate) + index * DAY_MS));
  const most = Math.max(...amounts.values(), cap ?? 0) || 1;
  const columns = dates.map((date) => {
    const label = `${date}: ${measure.text(amounts.get(date) ?? 0)}`;
    return h("span", { role: "img", title: label, "aria-label": label, "--size": (amounts.get(date) ?? 0) / most });
  });
  return h("figure", { class: "plot card" },
    h("div", { class: "scale" }, [most, most / 2, 0].map((amount) => h("small", {}, measure.text(measure === TOKENS ? Math.round(amount) : amount)))),
    h("div", { class: "columns" }, columns, cap !== undefined && h("small", { class: "cap", "--size": cap / most }, "Daily budget")),
    h("figcaption", {}, h("small", {}, startDate), h("small", {}, endDate)),
  );
}

/** A bar for each cap. @param {Methods["usage.spending"]["spenders"]} spenders */
function budgets(spenders) {
  const bars = spenders.flatMap(({ spender, today, thisMonth }) =>
    Object.entries({ today, "this month": thisMonth }).flatMap(([name, period]) =>
      [TOKENS, COST].flatMap((measure) => {
        const [cap, amount] = [measure.cap(period), measure === TOKENS ? tokensOf(period.used) : costOf(period.used)];
        if (cap === undefined) return [];
        const [share, figure] = [cap ? amount / cap : 1, `${measure.text(amount)} of ${measure.text(cap)}${measure === TOKENS ? " tokens" : ""}`];
        return bar(`${spender === "all" ? "Everyone" : spender}, ${name}`, share, figure, share >= 0.9 ? "error" : "delivery");
      }),
    ),
  );
  return bars.length ? h("ul", { class: "bars card" }, bars) : empty("No budget is set.", "Set caps under ", h("code", {}, "budgets"), " in the config.");
}

/** @param {Visit} visit */
export function usage(visit) {
  const days = [7, 30, 90].find((choice) => choice === Number(visit.query.get("days"))) ?? 30;
  const measure = visit.query.get("measure") === "cost" ? COST : TOKENS;

  /** @param {Awaited<ReturnType<typeof load>>} loaded */
  function render({ report, spenders }) {
    const { totals, aggregates } = report;
    const everyone = spenders.find(({ spender }) => spender === "all");
    const plots = [
      facts([["Tokens", count(totals.totalTokens)], ["Cost", dollars(totals.totalCost)], ["Responses without a price", totals.missingCostEntries > 0 && count(totals.missingCostEntries)]]),
      section("By day", byDay(report, measure, everyone && measure.cap(everyone.today))),
      h("div", { class: "grid" },
        ranking("By agent", aggregates.byAgent, ({ agentId }) => (agentId === "_users" ? "Tenants' users" : agentId), measure),
        ranking("By model", aggregates.byModel, ({ provider, model }) => `${provider}/${model}`, measure),
        ranking("By tenant", aggregates.byTenant ?? [], ({ tenant }) => tenant, measure),
      ),
    ];
    return [
      totals.totalTokens ? plots : empty("Nothing was used in these days.", "Each response of a model adds to the plots here."),
      section("Budgets", budgets(spenders)),
      h("p", { class: "muted" }, "The plots count the responses that sessions hold. Budgets count every call, also failed ones and those of deleted sessions."),
    ];
  }
  const fields = [
    field("Measure", select("measure", [["", "Tokens"], ["cost", "Cost"]], visit.query.get("measure"))),
    field("Days", select("days", ["7", "30", "90"], String(days))),
  ];
  return [heading("Usage"), filters(visit, ...fields), live(visit.signal, () => load(days), render, 60_000)];
}
