// The Play button. It runs each time that it is pressed or let go.

let stop = () => {}

export default ({slider, row, milliseconds}, button, _, {index}) => {
  stop()
  button.label = button.active ? "Pause" : "Play"
  if (!button.active) {
    slider.value_throttled = slider.value // tells the server where the timeline rests
    return
  }
  const element = index.get_one(row).el
  const timer = setInterval(() => {
    if (element.isConnected) slider.value = slider.value >= slider.end ? 0 : slider.value + 1
    else stop()
  }, milliseconds)

  // Any other control may have the maps drawn again. The server must hear of the step before it
  // hears of that change, or the new maps would open on an older one.
  const pause = (event) => {
    if (event.composedPath().includes(element)) return
    stop()
    slider.value_throttled = slider.value
    button.active = false
  }
  const events = ["pointerdown", "click", "input"]
  events.forEach((name) => window.addEventListener(name, pause, true))
  stop = () => {
    clearInterval(timer)
    events.forEach((name) => window.removeEventListener(name, pause, true))
  }
}
