-- What did the terms hold of the policy that was in force until now?
DELETE FROM services;
DELETE FROM named_places;
