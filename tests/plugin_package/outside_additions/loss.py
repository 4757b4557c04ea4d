"""The absolute error of the forecast images."""

import npm


class AbsoluteError(npm.Loss):
    def images(self, forecast, observed):
        return (forecast - observed).abs()
