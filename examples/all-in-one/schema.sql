create table if not exists notes (id serial primary key, body text not null);
