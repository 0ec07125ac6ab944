# At what dose is the response halved, and do the data show a floor above 0?
# data/doses.csv is simulated: bottom 8, top 100, ec50 120 nM, hill -1.1, with a zero dose as the control.
name: dose_response
data:
  - {path: data/doses.csv, x: dose_nm, y: viability}
models:
  - name: dose_response
    label: free floor
    derived: {ic90: ec50*9^(-1/hill)}
  - name: dose_response
    label: floor at 0
    params: {bottom: {fixed: 0}}
