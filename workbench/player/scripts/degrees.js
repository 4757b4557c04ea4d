// The body of a tick formatter: degrees, or kilometres on a projected grid.
// Given: `range`, `geographic`, the two `letters` for positive and negative, and Bokeh's `tick`.

const share = (tick - range.start) / (range.end - range.start)
if (share < 0.13 || share > 0.93) return "" // the two axes meet at the start
if (!geographic) return `${Math.round(tick / 1000)} km`
const degrees = Number((((tick + 540) % 360) - 180).toFixed(2))
const letter = degrees % 180 == 0 ? "" : letters[degrees < 0 ? 1 : 0]
return `${Math.abs(degrees)}°${letter}`
