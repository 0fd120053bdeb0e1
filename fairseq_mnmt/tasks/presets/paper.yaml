# Plain training, as in the papers: nothing is chosen, and every other flag has its own default.
# --stop-time-hours cuts the run off, and has no say in its schedule.
task: mnmt
