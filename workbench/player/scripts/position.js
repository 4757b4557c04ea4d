// The body of a hover formatter: the pointer's latitude and longitude, interpolated in a lattice.
// Given: `longitudes` and `latitudes` (size x size), the map's `edges`, and Bokeh's `special_vars`.

const place = (value, low, high) => Math.min(Math.max((value - low) / (high - low), 0), 0.999999) * (size - 1)
const across = place(special_vars.x, edges[0], edges[1])
const up = place(special_vars.y, edges[2], edges[3])
const corner = Math.floor(up) * size + Math.floor(across)
const mix = (first, second, share) => (1 - share) * first + share * second
const alongRow = (field, first) => mix(field[first], field[first + 1], across % 1)
const interpolate = (field) => mix(alongRow(field, corner), alongRow(field, corner + size), up % 1)

const north = interpolate(latitudes)
const east = ((interpolate(longitudes) + 540) % 360) - 180
return `${Math.abs(north).toFixed(2)}°${north < 0 ? "S" : "N"} ${Math.abs(east).toFixed(2)}°${east < 0 ? "W" : "E"}`
