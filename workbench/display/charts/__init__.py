"""Series and scores as charts, apart from the library that draws them."""
