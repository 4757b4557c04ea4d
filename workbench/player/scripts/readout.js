// Shows the text that belongs to the timeline's step, and moves the cursor of every chart that has one.

export default ({slider, store, readout}) => {
  const step = Math.min(slider.value, store.data.html.length - 1)
  readout.text = store.data.html[step]
  for (const model of slider.document?.all_models ?? [])
    if (model.name == "cursor") model.setv({location: store.data.cursor[step]}, {sync: false})
}
