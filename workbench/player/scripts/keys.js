// The arrow keys step the timeline. Of several players on a page, the first that is in sight takes them.

let listening = false

export default ({slider, row}, _plot, _data, {index}) => {
  if (listening) return
  listening = true
  const listen = (event) => {
    const element = index.find_one(row)?.el
    if (!element?.isConnected) return window.removeEventListener("keydown", listen)
    const move = {ArrowLeft: -1, ArrowRight: 1}[event.key]
    const target = event.composedPath()[0]
    const typing = target.isContentEditable || target.matches?.("input, textarea, .noUi-handle")
    const modified = event.altKey || event.ctrlKey || event.metaKey
    const {top, bottom} = element.getRootNode().host.getBoundingClientRect() // of the whole player
    const inSight = bottom > 0 && top < innerHeight
    if (!move || typing || modified || event.defaultPrevented || !inSight) return
    event.preventDefault()
    slider.value = slider.value_throttled = Math.min(Math.max(slider.value + move, 0), slider.end)
  }
  window.addEventListener("keydown", listen)
}
