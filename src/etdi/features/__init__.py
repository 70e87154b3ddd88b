"""What etdi can check and show, one folder for each subject. `etdi/gate/order.py` lists them."""
