"""A model that shows which global rain it was handed."""

from npm.nowcasters.protocol import Needs


class EchoOfRuns:
    needs = Needs(frames=1, required=1, max_leads=3, global_rain=True)

    def forecast(self, past, leads):
        return past["global_rain"].sel(lead=leads).reset_coords(drop=True).to_dataset(name="rain")
