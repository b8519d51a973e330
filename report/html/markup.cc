#include "report/html/markup.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace qcast::report {
namespace {

bool IsContinuation(char c) { return (c & 0xC0) == 0x80; }

// The bytes of the character that starts the text; zero if it is malformed.
size_t CharacterSize(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return 1;
  const size_t size = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
  if (first < 0xC2 || first > 0xF4 || text.size() < size) return 0;
  for (size_t i = 1; i < size; ++i) {
    if (!IsContinuation(text[i])) return 0;
  }
  return size;
}

}  // namespace

std::string Escaped(std::string_view text) {
  std::string html;
  while (!text.empty()) {
    const size_t size = CharacterSize(text);
    if (size == 0 || absl::ascii_iscntrl(text[0])) {
      html += "&#xFFFD;";
    } else if (std::string_view("<>&\"'").find(text[0]) != std::string::npos) {
      absl::StrAppend(&html, "&#", int{text[0]}, ";");
    } else {
      html += text.substr(0, size);
    }
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return html;
}

std::string Name(std::string_view name) {
  constexpr size_t kLongest = 38;
  if (name.size() <= kLongest) {
    return absl::StrCat("<span class=name>", Escaped(name), "</span>");
  }
  std::string_view end = name.substr(name.size() - kLongest);
  while (!end.empty() && IsContinuation(end[0])) end.remove_prefix(1);
  return absl::StrCat("<span class=name title=\"", Escaped(name), "\">&hellip;",
                      Escaped(end), "</span>");
}

std::string Decibels(double sqnr_db) {
  constexpr double kExact = 120;
  return sqnr_db > kExact ? "exact" : absl::StrFormat("%.1f&nbsp;dB", sqnr_db);
}

std::string Percent(double share, int digits) {
  const bool is_zero = std::abs(share) < 0.005 * std::pow(0.1, digits);
  return absl::StrFormat("%.*f%%", digits, is_zero ? 0 : 100 * share);
}

const char* const kStyle = R"css(
:root { --ink:#1c2330; --soft:#5d6879; --line:#dde2ea; --paper:#fff;
  --tint:#f4f6f9; --blue:#2563c9; --band:#dce9fc; --orange:#d9730d;
  --good:#1a7f4b; --fair:#a86500; --poor:#c5303a }
@media (prefers-color-scheme:dark) { :root { --ink:#e4e8ef; --soft:#9aa5b5;
  --line:#333c4a; --paper:#161b23; --tint:#1f2630; --blue:#6ea4f7;
  --band:#243a5c; --orange:#f0a050; --good:#52c58a; --fair:#e3b04b;
  --poor:#f2727b } }
* { box-sizing:border-box }
body { margin:0 auto; max-width:1160px; padding:28px 24px 48px; color:var(--ink);
  background:var(--paper); font:15px/1.45 system-ui,sans-serif }
h1 { font-size:24px; margin:0; overflow-wrap:anywhere }
h2 { font-size:18px; margin:36px 0 4px }
p { margin:4px 0 10px } .note,small { color:var(--soft) }
.verdict { margin:16px 0 12px; padding:10px 14px; font-size:17px;
  border-left:4px solid; background:var(--tint) }
.good { color:var(--good) } .fair { color:var(--fair) } .poor { color:var(--poor) }
.verdict span { color:var(--ink) }
.cards { display:grid; gap:12px; grid-template-columns:repeat(auto-fit,minmax(240px,1fr)) }
.cards.wide { grid-template-columns:repeat(auto-fill,minmax(330px,1fr)) }
.card { padding:12px 14px; border:1px solid var(--line); border-radius:8px; min-width:0 }
.card b { display:block; font-size:24px } .card small { display:block }
code,.name { font:13px ui-monospace,monospace; overflow-wrap:anywhere }
code { padding:2px 6px; border-radius:4px; background:var(--tint); user-select:all }
.scroll { overflow-x:auto }
table { width:100%; border-collapse:collapse; font-size:14px }
th,td { padding:5px 8px; border-bottom:1px solid var(--line); text-align:left }
th { color:var(--soft); font-weight:600; white-space:nowrap }
th button { all:unset; cursor:pointer } th button:focus-visible { outline:2px solid var(--blue) }
th[aria-sort=ascending] button::after { content:" \25b2" }
th[aria-sort=descending] button::after { content:" \25bc" }
.n { text-align:right; font-variant-numeric:tabular-nums; white-space:nowrap }
#layers { font-size:13px; white-space:nowrap } #layers .name { font-size:12px }
#layers svg { display:block; width:140px; height:24px }
tr:target { background:var(--band) }
input { font:inherit; margin:0 0 8px; padding:5px 8px; width:320px; max-width:100%;
  color:inherit; background:none; border:1px solid var(--line); border-radius:6px }
.chart { display:block; width:100% } svg text { font-size:12px; fill:var(--soft) }
.grid { stroke:var(--line) } .band { fill:var(--band) } .bars { fill:var(--blue) }
.line { fill:none; stroke:var(--blue); stroke-width:2; stroke-linejoin:round }
.own { fill:var(--orange) } .blame { fill:var(--poor) } .hit { fill:transparent }
.hit:hover { fill:var(--soft); fill-opacity:.15 }
.hidden { position:absolute; width:0; height:0 }
.sample { display:flex; gap:12px; margin:-6px 0 20px }
figure { flex:1; margin:0; max-width:380px; min-width:0; overflow-wrap:anywhere }
figcaption { color:var(--soft); font-size:13px } figure svg { display:block; border-radius:6px }
figure rect { fill:none; stroke:currentColor; stroke-width:2 }
figure svg text { fill:currentColor; stroke:#000; stroke-width:3; paint-order:stroke }
figure circle { fill:#ffe119; stroke:#000 } .mask { opacity:.6; image-rendering:pixelated }
)css";

const char* const kScript = R"js(
const table = document.getElementById("layers");
if (table) {
  const body = table.tBodies[0], rows = [...body.rows];
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => header.querySelector("button")?.addEventListener("click", () => {
    const now = header.getAttribute("aria-sort");
    const falling = now ? now === "ascending" : "falling" in header.dataset;
    const key = row => {
      const cell = row.cells[column];
      if (!cell.classList.contains("n")) return cell.textContent;
      return "v" in cell.dataset ? Number(cell.dataset.v) : null;
    };
    const keyed = rows.map(row => [key(row), row]);
    keyed.sort(([a], [b]) => (a === null) - (b === null) ||
        (falling ? -1 : 1) * (a < b ? -1 : a > b ? 1 : 0));
    headers.forEach(other => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", falling ? "descending" : "ascending");
    body.replaceChildren(...keyed.map(([, row]) => row));
  }));
  document.getElementById("filter").addEventListener("input", event => {
    const wanted = event.target.value.toLowerCase();
    for (const row of rows) {
      const text = row.textContent + row.querySelector(".name").title;
      row.hidden = !text.toLowerCase().includes(wanted);
    }
  });
}
)js";

}  // namespace qcast::report
