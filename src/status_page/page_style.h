#pragma once

#include <string_view>

namespace davit {

/// A tenant's colour is `.c0` to `.c5`; `.rest` is what no container accounts for.
constexpr std::string_view kPageStyle = R"(
:root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2029;--soft:#5c6675;--line:#dde1e7;--track:#e9ecf0;
--good:#17753c;--fair:#8f5b00;--bad:#c22a2a;--link:#2563c9}
@media(prefers-color-scheme:dark){:root{--page:#101318;--card:#191e26;--ink:#e5e9f0;--soft:#98a2b3;--line:#2c3440;
--track:#272e39;--good:#56c982;--fair:#e8b04a;--bad:#ff7b72;--link:#6ea8ff}}
*{box-sizing:border-box}
body{margin:0 auto;max-width:1360px;padding:20px 24px 32px;background:var(--page);color:var(--ink);
font:14px/1.45 system-ui,sans-serif;font-variant-numeric:tabular-nums}
a{color:var(--link)}
header{display:flex;flex-wrap:wrap;align-items:baseline;gap:4px 16px}
nav{margin-left:auto;display:flex;gap:14px}
h1{margin:0;font-size:24px;overflow-wrap:anywhere}
h2{margin:24px 0 8px;font-size:15px}
h3{margin:0;font-size:14px}
h3 span{font-size:12px;font-weight:400;margin-left:4px}
p{margin:0}
small,th,.soft{color:var(--soft);font-size:12px;font-weight:400}
.card{background:var(--card);border:1px solid var(--line);border-radius:8px;padding:12px 14px;min-width:0}
.tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(140px,1fr));gap:12px;margin-top:14px}
.tiles b{display:block;font-size:22px}
.gpus{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,312px),1fr));gap:12px}
.gpus>*>.soft{font-size:11px;overflow-wrap:anywhere}
.row{display:flex;align-items:baseline;justify-content:space-between;gap:0 10px}
.good{--tone:var(--good)}.fair{--tone:var(--fair)}.bad{--tone:var(--bad)}
b.fair,b.bad,small.fair{color:var(--tone)}
.pill{color:var(--tone,var(--soft));border:1px solid;border-radius:10px;padding:0 8px;font-size:12px;white-space:nowrap}
.note{border-left:3px solid var(--tone);background:var(--page);padding:6px 10px;margin-top:8px;overflow-wrap:anywhere}
body>.note{background:var(--card)}
.meter{display:grid;grid-template-columns:50px 1fr 68px;align-items:center;gap:8px;margin-top:4px}
.meter>:last-child{text-align:right}
.bar{display:flex;height:10px;border-radius:3px;background:var(--track);overflow:hidden}
.c0{--own:#3b82f6}.c1{--own:#f08c2e}.c2{--own:#14a89a}.c3{--own:#a56be8}.c4{--own:#e0589b}.c5{--own:#8fae2b}
.rest{--own:#8b94a3}
.bar i,.key{background:var(--own)}
.key{display:inline-block;width:9px;height:9px;border-radius:2px;margin-right:6px}
.slices{display:flex;gap:3px;margin-top:10px;font-size:12px;text-align:center}
.slices span{min-width:0;overflow:hidden;white-space:nowrap;padding:3px 0;border-radius:4px;border:1px solid var(--link)}
.slices .held{background:var(--link);color:var(--card)}
.slices .spare{border:1px dashed var(--soft);color:var(--soft)}
table{width:100%;border-collapse:collapse}
th,td{padding:4px 8px 4px 0;text-align:left;vertical-align:top;overflow-wrap:anywhere}
tr+tr>*{border-top:1px solid var(--line)}
.gpus table{margin-top:8px;font-size:13px}
.gpus td .pill{margin-left:15px}
.gpus td small{display:block;margin-left:15px}
.gpus .number{text-align:right;white-space:nowrap;padding:4px 0 4px 12px;width:1%}
.tight{white-space:nowrap;padding-right:16px}
.wide{overflow-x:auto}
.wide table{min-width:700px}
svg{display:block;margin:auto;max-width:100%;height:auto;font-size:13px;text-anchor:middle}
svg text{fill:var(--ink)}
svg .soft{fill:var(--soft);font-size:11px}
svg rect{fill:var(--card);stroke:var(--tone,var(--soft));stroke-width:1.5}
svg .zone{fill:var(--page);stroke:var(--line)}
svg path{fill:none;stroke:var(--soft)}
svg .nvlink{stroke:var(--link);stroke-width:2.5}
footer{margin-top:24px;display:flex;flex-wrap:wrap;gap:2px 20px;overflow-wrap:anywhere}
)";

}  // namespace davit
