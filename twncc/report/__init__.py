"""Results for people: the HTML report and its pictures."""
