# How many peaks does the band hold, and of which shape? No starting values are given.
# data/spectrum.csv is simulated: Gaussians at 532 and 553 nm (FWHM 18 and 24) on a sloping baseline.
name: peaks
rank_by: bic    # a spare peak always finds some noise to fit, which AICc charges too little for
data:
  - {path: data/spectrum.csv, x: wavelength_nm, y: intensity}
models:
  - gaussian + linear
  - gaussian + gaussian + linear
  - lorentzian + lorentzian + linear
  - gaussian + gaussian + gaussian + linear
