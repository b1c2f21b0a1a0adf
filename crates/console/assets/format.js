// Numbers, times and addresses as text.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} number */
export const count = (number) => (number < 10_000 ? number.toLocaleString("en") : compact.format(number));

/** @param {number} amount */
export const dollars = (amount) => `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;

/** @param {Usage} usage */
export const tokensOf = ({ input, output, cacheRead = 0, cacheWrite = 0 }) => input + output + cacheRead + cacheWrite;

/** @param {Usage} usage */
export const costOf = ({ costMicros = 0 }) => costMicros / 1e6;

/** @param {Usage} usage */
export const used = (usage) => (tokensOf(usage) ? `${count(tokensOf(usage))} tokens${costOf(usage) ? ` · ${dollars(costOf(usage))}` : ""}` : "");

/** The units of time, in milliseconds, from the largest. */
export const UNITS = /** @type {const} */ ([["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]]);

/** @param {number} ms */
export function duration(ms) {
  const [unit, size] = UNITS.find(([, least]) => ms >= least) ?? ["ms", 1];
  const number = Math.max(ms, 0) / size;
  return `${Number(number.toFixed(number < 10 ? 1 : 0))} ${unit}`;
}

/** @param {number} time */
export function relative(time) {
  const ahead = time - Date.now();
  const [unit, size] = UNITS.find(([, least]) => Math.abs(ahead) >= least) ?? ["s", 1000];
  const span = `${Math.round(Math.abs(ahead) / size)} ${unit}`;
  return Math.abs(ahead) < 2000 ? "just now" : ahead > 0 ? `in ${span}` : `${span} ago`;
}

/** @param {number} time */
export const exact = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} screen @param {string} [id] @param {Record<string, string | undefined>} [query] */
export function address(screen, id = "", query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#/${screen}${id && `/${encodeURIComponent(id).replaceAll("%3A", ":")}`}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/** The address of `visit` with `changes` to its query. @param {Visit} visit @param {Record<string, string | undefined>} changes */
export const varied = ({ screen, id, query }, changes) => address(screen, id, { ...Object.fromEntries(query), ...changes });
