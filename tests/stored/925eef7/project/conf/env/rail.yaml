id: rail:Rail-v0
isolation: none
