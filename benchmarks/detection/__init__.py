"""False alerts and detection, on captures that the models were not trained or tuned on."""
