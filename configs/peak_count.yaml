# Let fitkit count the peaks, under three assumptions. The plot shows each peak on the baseline.
# data/spectrum.csv is simulated: Gaussians at 532 and 553 nm (FWHM 18 and 24) on a sloping baseline.
name: peak_count
rank_by: bic
data:
  - {path: data/spectrum.csv, x: wavelength_nm, y: intensity}
models:
  - {name: peaks, label: best shape, derived: {area_ratio: peak2_area/peak1_area}}
  - {name: peaks, label: lorentzian, shape: lorentzian}
  - {name: peaks, label: one width, params: {"*_fwhm": {equals: peak1_fwhm}}}
