// Tells the server that the previews are on the screen, so that it may send the frames.

export default ({slider}) => requestAnimationFrame(() => setTimeout(() => (slider.tags = ["painted"])))
